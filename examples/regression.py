"""Regression calibration on the diabetes data, for a weak and an accurate model."""

import polars as pl
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit

import polars_vennabers as va

X, y = load_diabetes(return_X_y=True)
MODELS = {
    "weak (ridge, alpha = 10)": Ridge(alpha=10),
    "accurate (ridge, alpha = 0.01)": Ridge(alpha=0.01),
}

splits = []
for name, model in MODELS.items():
    for split, (train, rest) in enumerate(
        ShuffleSplit(50, train_size=150, random_state=0).split(X)
    ):
        scores = model.fit(X[train], y[train]).predict(X[rest])
        splits.append(pl.DataFrame({"model": name, "split": split, "score": scores, "y": y[rest]}))

# Of each split's other rows, 200 calibrate and 92 test.
keys = ["model", "split"]
calibrates = pl.int_range(pl.len()).over(keys) < 200
rows = pl.concat(splits)
calibrators = rows.filter(calibrates).group_by(keys).agg(va.fit_regression("score", "y"))

predictions = {"before": pl.col("score")}
for name, merge in [("after", None), ("published", "weighted")]:
    predictions[name] = va.predict("score", calibrators, by=keys, merge=merge).struct["prediction"]
errors = {name: (p - pl.col("y")).pow(2).mean().sqrt().round(1) for name, p in predictions.items()}
print("Held-out root mean squared error over 50 splits")
summary = rows.filter(~calibrates).group_by("model", maintain_order=True).agg(**errors)
print(summary)
