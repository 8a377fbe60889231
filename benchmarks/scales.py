"""Times every feature on a hundred rows, on a usual number, and on ten times that."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from common import header, keys, row, seconds
from features import FIT, FOLDS, draw
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression

import polars_vennabers as va
from polars_vennabers.sklearn import VennAbersClassifier, VennAbersRegressor

SIZES = (100, 300_000, 3_000_000)
CLASSES = ["a", "b", "c"]
FITS = {
    "binary": ("score", FIT),
    "regression": ("score", va.fit_regression("score", "amount")),
    "one-vs-one": (CLASSES, va.fit_multiclass(CLASSES, "winner")),
    "one-vs-rest": (CLASSES, va.fit_multiclass(CLASSES, "winner", method="ovr")),
    "isotonic": ("score", va.fit_isotonic("score", "label")),
    "Platt": ("score", va.fit_platt("score", "label")),
    "interval": ("score", va.fit_interval("score", "amount")),
    "label set": (CLASSES, va.fit_label_set(CLASSES, "winner")),
}


def with_classes(size: int) -> pl.DataFrame:
    rng = np.random.default_rng(1)
    shares = rng.dirichlet([1, 1, 1], size)
    winner = np.array(CLASSES)[(np.log(shares) + rng.gumbel(size=shares.shape)).argmax(axis=1)]
    rows = draw(size).hstack(pl.DataFrame(shares, CLASSES, orient="row"))
    return rows.with_columns(keys(size, max(size // 1000, 2)), winner=winner)


def works(rows: pl.DataFrame) -> dict[str, Callable[[], object]]:
    seen, expressions = with_classes(10_000), {}
    for name, (scores, fit) in FITS.items():
        expressions |= {
            f"fit, {name}": fit,
            f"predict, {name}": va.predict(scores, seen.select(fit)),
        }
    by_fold = seen.group_by(fold=pl.int_range(10_000) % 5).agg(FIT)
    expressions |= {
        "`predict_cross`": va.predict_cross(dict.fromkeys(FOLDS, "score"), by_fold),
        "predict, a key for each 1,000 rows": va.predict(
            "score", rows.group_by("key").agg(FIT), by="key"
        ),
        "`calibration_test`": va.calibration_test("score", "label"),
        "`calibration_line`": va.calibration_line("score", "label"),
        "`reliability`": va.reliability("score", "label"),
        "`corp`": va.corp("score", "label"),
        "`threshold`": va.threshold("score", "label", precision=0.3),
    }
    found = {name: partial(rows.select, expression) for name, expression in expressions.items()}
    found["`compare`"] = partial(va.compare, rows, "score", "label")
    replay = va.backtest(rows, "score", "label", time="day", every="1mo")
    found["`backtest`, monthly"] = replay.collect
    x = rows["score"].to_numpy()[:, None]
    for wrap, model, y in [
        (VennAbersClassifier, LogisticRegression(), rows["label"].to_numpy()),
        (VennAbersRegressor, LinearRegression(), rows["amount"].to_numpy()),
    ]:
        estimator = wrap(FrozenEstimator(model.fit(x[:1000], y[:1000]))).fit(x, y)
        found[f"`{wrap.__name__}.fit`"] = partial(estimator.fit, x, y)
        found[f"`{wrap.__name__}.predict`"] = partial(estimator.predict, x)
    return found


if __name__ == "__main__":
    header("Work", *(f"{size:,} rows" for size in SIZES), "Growth")
    each = [works(with_classes(size)) for size in SIZES]
    for name in each[0]:
        times = [seconds(cases[name], repeats=3)[0] for cases in each]
        row(name, *(f"{time * 1e3:,.2f} ms" for time in times), f"{times[2] / times[1]:.0f}")

    header("`scorer`", "One call")
    rows = with_classes(10_000)
    for name, (scores, fit) in FITS.items():
        scorer, score = va.scorer(rows.select(fit)), 0.3 if scores == "score" else [0.2, 0.3, 0.5]
        (time,) = seconds(lambda f=scorer, x=score: [f(x) for _ in range(1000)])
        row(name, f"{time * 1e3:.1f} µs")
