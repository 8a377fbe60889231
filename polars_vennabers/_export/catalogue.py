"""A frame of calibrators as plain Python values."""

import pickle
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_vennabers import _frames, _inputs, _native, _options
from polars_vennabers._predict import predict, predict_cross
from polars_vennabers._typing import Loss, Merge

Key: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Catalogue:
    """The payloads, one for each fold, of each key that has them all, and of the fallback."""

    kind: str
    classes: list[str]
    fields: list[str]
    merge: str | None
    by: list[str]
    folds: list[str]
    has_text_folds: bool
    payloads: dict[Key, list[bytes]]
    fallback: list[bytes] | None

    def open(self, payloads: list[bytes]) -> _native.Scorer:
        return _native.Scorer(payloads, pickle.dumps((self.kind, self.classes, self.merge)))

    def by_fold(self, scores: Any) -> list[Any]:
        """Put a mapping's values in the order of the folds."""
        if not hasattr(scores, "keys"):
            raise TypeError(
                f"the calibrators have the folds {self.folds}; give a mapping from fold to score"
            )
        names = [_options.name("score", fold) for fold in scores]
        values = list(scores.values())
        return [values[at] for at in _native.match_folds(names, self.folds, self.has_text_folds)]


def catalogue(
    calibrators: object,
    fallback: object,
    by: list[str],
    fold: str,
    loss: Loss | None,
    merge: Merge | None,
) -> Catalogue:
    """Check calibrators as `predict` does, and take them out of their frames."""
    frame = _frame("calibrators", calibrators)
    spare = None if fallback is None else _frame("fallback", fallback)
    kind = _native.Kind(frame[_frames.calibrator_column("calibrators", frame)])
    is_cross = fold in frame.columns and fold not in by and frame[fold].n_unique() > 1
    folds = _native.number_folds(frame[fold])[0] if is_cross else []

    none = pl.lit(None, pl.Int8)
    score: Any = dict.fromkeys(kind.classes, none) or none
    options: dict[str, Any] = {"by": by, "fallback": spare, "loss": loss, "merge": merge}
    if is_cross:
        check = predict_cross(dict.fromkeys(folds, score), frame, fold=fold, **options)
    else:
        check = predict(score, frame, **options)
    frame.head(1).select(check)
    if narrow := [key for key in by if frame[key].dtype in (pl.Float16, pl.Float32)]:
        raise TypeError(
            f"the keys {narrow} are narrow floats, which others miss; cast them to String"
        )

    def payloads(source: pl.DataFrame, keys: list[str]) -> dict[Key, list[bytes]]:
        column = source[_frames.calibrator_column("calibrators", source)].struct["payload"]
        places = _native.number_folds(source[fold])[1] if is_cross else [0] * source.height
        rows = source.select(map(_inputs.named, keys)).rows() if keys else [()] * source.height
        found: dict[Key, dict[int, bytes]] = {}
        for key, place, payload in zip(map(plain, rows), places, column, strict=True):
            if payload is not None:
                found.setdefault(key, {})[place] = payload
        whole = {key: own for key, own in found.items() if len(own) >= len(folds)}
        return {key: [own[place] for place in sorted(own)] for key, own in whole.items()}

    return Catalogue(
        kind=kind.name,
        classes=kind.classes,
        fields=kind.classes or kind.result,
        merge=_options.optional_choice("loss", loss, Loss)
        or _options.optional_choice("merge", merge, Merge),
        by=by,
        folds=folds,
        has_text_folds=is_cross and frame[fold].dtype in (pl.String, pl.Enum, pl.Categorical),
        payloads=payloads(frame, by),
        fallback=None if spare is None else payloads(spare, []).get(()),
    )


class NotANumber:
    """Stands for NaN in a key, since no NaN equals another."""


def plain(key: Key) -> Key:
    return tuple(NotANumber if part != part else part for part in key)


def _frame(argument: str, calibrators: object) -> pl.DataFrame:
    if (frame := _frames.as_frame(argument, calibrators)) is None:
        raise TypeError(f"`{argument}` is a column; give the DataFrame that holds it")
    return frame
