"""Times `venn-abers`, scikit-learn's isotonic regression, MAPIE and crepes on the same rows."""

from collections.abc import Callable

import numpy as np
import polars as pl
from common import draw, header, row, seconds
from crepes import ConformalClassifier, ConformalRegressor
from crepes.extras import hinge
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.isotonic import IsotonicRegression
from venn_abers import VennAbers, VennAbersCalibrator

import polars_vennabers as va

FIT = va.fit("score", "label")


def report(name: str, ours: Callable[[], object], *peers: Callable[[], object] | None) -> None:
    (our_time,) = seconds(ours, repeats=5)
    times = [None if peer is None else seconds(peer, repeats=2)[0] for peer in peers]
    row(
        name,
        *(
            "not run"
            if time is None
            else f"{time / our_time:,.{0 if time > 10 * our_time else 1}f}"
            for time in times
        ),
    )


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


def draw_classes(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (rows, 10))
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return scores, (1.4 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def multiclass() -> None:
    scores, labels = draw_classes(1_100_000)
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


class GivenAmounts(RegressorMixin, BaseEstimator):
    """Hands MAPIE its input back, so that no model is timed."""

    def fit(self, *_: object) -> "GivenAmounts":
        self.is_fitted_, self.n_features_in_ = True, 1
        return self

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]


class GivenClasses(ClassifierMixin, BaseEstimator):
    def fit(self, *_: object) -> "GivenClasses":
        self.classes_, self.n_features_in_ = np.arange(10), 10
        return self

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        return scores


def intervals(seen: int, new: int) -> None:
    score = draw(seen + new)["score"].to_numpy()
    outcome = score + np.random.default_rng(1).normal(0, 0.3, len(score))
    frame = pl.DataFrame({"score": score, "outcome": outcome})

    def ours() -> object:
        calibrator = frame[:seen].select(va.fit_interval("score", "outcome"))
        return frame[seen:].select(va.predict("score", calibrator))

    def mapie() -> object:
        peer = SplitConformalRegressor(GivenAmounts().fit(), confidence_level=0.9)
        return peer.conformalize(score[:seen, None], outcome[:seen]).predict_interval(
            score[seen:, None]
        )

    def crepes() -> object:
        peer = ConformalRegressor().fit(outcome[:seen] - score[:seen])
        return peer.predict_int(score[seen:], confidence=0.9)

    report(f"intervals: fit {seen:,} rows, predict {new:,}", ours, mapie, crepes)


def label_sets(seen: int, new: int) -> None:
    (scores, labels), classes = draw_classes(seen + new), [str(label) for label in range(10)]
    frame = pl.DataFrame(scores, schema=classes).with_columns(label=labels)

    def ours() -> object:
        calibrator = frame[:seen].select(va.fit_label_set(classes, "label"))
        return frame[seen:].select(va.predict(classes, calibrator))

    def mapie() -> object:
        peer = SplitConformalClassifier(GivenClasses().fit(), confidence_level=0.9)
        return peer.conformalize(scores[:seen], labels[:seen]).predict_set(scores[seen:])

    def crepes() -> object:
        peer = ConformalClassifier().fit(hinge(scores[:seen], np.arange(10), labels[:seen]))
        return peer.predict_set(hinge(scores[seen:]), confidence=0.9, smoothing=False)

    report(
        f"sets of 10 classes: fit {seen:,} rows, predict {new:,}",
        ours,
        mapie,
        crepes if new < 1e5 else None,
    )


if __name__ == "__main__":
    header("Work", "`venn-abers`", "`IsotonicRegression`")
    binary()
    multiclass()
    header("Work", "MAPIE", "crepes")
    for work in (intervals, label_sets):
        for seen, new in [(1000, 10_000), (100_000, 10_000_000), (10_000_000, 10_000_000)]:
            work(seen, new)
