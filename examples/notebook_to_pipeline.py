"""Train with the estimator, then calibrate LightGBM's scores in a lazy Polars pipeline."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import polars_vennabers as va
from polars_vennabers.sklearn import VennAbersClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_new, y_train, _ = train_test_split(X, y, random_state=0)

with TemporaryDirectory() as scratch:
    folder = Path(scratch)

    # In the notebook: one model and one calibrator for each fold.
    model = VennAbersClassifier(LGBMClassifier(verbose=-1)).fit(X_train, y_train)
    model.calibrators_.write_parquet(folder / "calibrators.parquet")

    # In the scoring job: a column from each fold's own model.
    model.fold_scores(X_new).write_parquet(folder / "scores.parquet")

    # In the pipeline, which needs neither scikit-learn nor LightGBM.
    calibrators = pl.read_parquet(folder / "calibrators.parquet")
    result = va.predict_cross({fold: str(fold) for fold in calibrators["fold"]}, calibrators)
    calibrated = pl.scan_parquet(folder / "scores.parquet").select(p=result).unnest("p").collect()

print(calibrated.head())
same = np.array_equal(calibrated["probability"], model.predict_proba(X_new)[:, 1])
print(f"The pipeline equals the estimator: {same}")
