"""Cross Venn-Abers calibration, from fold models to a Parquet file, on the breast cancer data."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.naive_bayes import GaussianNB

import polars_vennabers as va

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)

# Each fold's model scores the rows that it was not trained on, and all the test rows.
out_of_fold, test = [], pl.DataFrame({"label": y_test})
for fold, (train, held_out) in enumerate(StratifiedKFold(5).split(X_train, y_train)):
    model = GaussianNB().fit(X_train[train], y_train[train])
    scores = model.predict_proba(X_train[held_out])[:, 1]
    out_of_fold.append(pl.DataFrame({"fold": fold, "score": scores, "label": y_train[held_out]}))
    test = test.with_columns(pl.Series(f"score_{fold}", model.predict_proba(X_test)[:, 1]))
columns = {fold: f"score_{fold}" for fold in range(5)}

with TemporaryDirectory() as scratch:
    folder = Path(scratch)
    by_fold = pl.concat(out_of_fold).group_by("fold").agg(calibrator=va.fit("score", "label"))
    by_fold.write_parquet(folder / "calibrators.parquet")
    test.write_parquet(folder / "test.parquet")

    stored = pl.read_parquet(folder / "calibrators.parquet")
    query = pl.scan_parquet(folder / "test.parquet").with_columns(
        p=va.predict_cross(columns, stored)
    )
    query.unnest("p").sink_parquet(folder / "calibrated.parquet")
    calibrated = pl.read_parquet(folder / "calibrated.parquet")

before, after = calibrated.select(
    before=va.log_loss(pl.mean_horizontal(columns.values()), "label"),
    after=va.log_loss("probability", "label"),
).row(0)
print(calibrated.select("label", "score_0", "lower", "upper", "probability").head())
print(f"Held-out log loss of naive Bayes on {calibrated.height} tumours")
print(f"  before: {before:.4f}")
print(f"  after:  {after:.4f}")
