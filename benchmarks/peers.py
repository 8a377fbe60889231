"""Times `venn-abers` and scikit-learn's isotonic regression on the same rows."""

from collections.abc import Callable

import numpy as np
import polars as pl
from common import draw, header, row, seconds
from sklearn.isotonic import IsotonicRegression
from venn_abers import VennAbers, VennAbersCalibrator

import polars_vennabers as va

FIT = va.fit("score", "label")


def report(name: str, ours: Callable[[], object], *peers: Callable[[], object] | None) -> None:
    (own,) = seconds(ours, repeats=5)
    times = [None if peer is None else seconds(peer, repeats=1)[0] for peer in peers]
    row(name, *("not run" if time is None else f"{time / own:,.0f}" for time in times))


def arrays(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    score = frame["score"].to_numpy()
    return score, np.c_[1 - score, score], frame["label"].to_numpy().astype(int)


def binary() -> None:
    small, large = draw(100_000), draw(10_000_000, 1)
    (score, both, label), (new_score, new_both, new_label) = arrays(small), arrays(large)
    isotonic, peer = IsotonicRegression(out_of_bounds="clip"), VennAbers()
    fits = (lambda: peer.fit(both, label), lambda: isotonic.fit(score, label))
    report("fit 100k rows", lambda: small.select(FIT), *fits)
    result = va.predict("score", small.select(FIT))
    predictions = (lambda: peer.predict_proba(new_both), lambda: isotonic.predict(new_score))
    report("predict 10M rows", lambda: large.select(result), *predictions)
    report(
        "fit 10M rows", lambda: large.select(FIT), None, lambda: isotonic.fit(new_score, new_label)
    )


def multiclass() -> None:
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (1_100_000, 10))
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    labels = (1.4 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    classes, split = [str(label) for label in range(10)], 100_000
    frame = pl.DataFrame(scores, schema=classes).with_columns(label=labels)

    def ours() -> object:
        calibrator = frame[:split].select(va.fit_multiclass(classes, "label"))
        return frame[split:].select(va.predict(classes, calibrator))

    def peer() -> object:
        return VennAbersCalibrator().predict_proba(
            p_cal=scores[:split], y_cal=labels[:split], p_test=scores[split:], va_type="one_vs_one"
        )

    report("one-vs-one, 10 classes: fit 100k rows, predict 1M", ours, peer, None)


if __name__ == "__main__":
    header("Work", "`venn-abers`", "`IsotonicRegression`")
    binary()
    multiclass()
