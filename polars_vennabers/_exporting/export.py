"""Calibrators and their fallbacks, resolved in Rust as `predict` resolves them."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from polars_vennabers import _native
from polars_vennabers._core import _frames, _options
from polars_vennabers._predicting import _sources
from polars_vennabers._typing import Loss, Merge


@dataclass(frozen=True)
class Resolved:
    """It pickles without Polars, which a forked child cannot run."""

    frames: list[bytes]
    options: bytes
    classes: list[str]
    columns: int
    fields: list[str]
    meaning: "_native.Meaning"
    averages_bounds: bool
    has_text_folds: bool

    @cached_property
    def native(self) -> _native.Export:
        return _native.Export(self.frames, self.options)

    @cached_property
    def folds(self) -> list[str]:
        return self.native.folds

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    def by_fold(self, scores: Any) -> list[Any]:
        """Put a mapping's values in the order of the folds."""
        if not hasattr(scores, "keys"):
            raise TypeError(
                f"the calibrators have the folds {self.folds}; give a mapping from fold to score"
            )
        names = [_options.name("score", fold) for fold in scores]
        values = list(scores.values())
        return [values[at] for at in _native.match_folds(names, self.folds, self.has_text_folds)]


def resolve(
    calibrators: object,
    fallback: object,
    by: list[str],
    fold: str,
    loss: Loss | None,
    merge: Merge | None,
) -> tuple[Resolved, list[list[pl.Series]]]:
    """Give them resolved, and the key columns of each frame."""
    sources = _sources.listed("calibrators", calibrators, fallback, by)
    frames = [_frame(source) for source in sources]
    main = frames[0]
    kind = _native.Kind(main[_frames.calibrator_column("calibrators", main)])
    is_cross = fold in main.columns and fold not in by and main[fold].n_unique() > 1
    folds = fold if is_cross else None
    resolved = Resolved(
        frames=[
            _native.frame_bytes(source.pack(frame, folds))
            for source, frame in zip(sources, frames, strict=True)
        ],
        options=pickle.dumps(_sources.options(sources, folds, loss=loss, merge=merge)),
        classes=kind.classes,
        columns=kind.columns,
        fields=kind.classes if kind.meaning == "classes" else kind.fields,
        meaning=kind.meaning,
        averages_bounds=kind.averages_bounds,
        has_text_folds=is_cross and main[fold].dtype in (pl.String, pl.Enum, pl.Categorical),
    )
    # Whatever `predict` would refuse is refused now.
    _ = resolved.native
    if narrow := [key for key in by if main[key].dtype in (pl.Float16, pl.Float32)]:
        raise TypeError(
            f"the keys {narrow} are narrow floats, which others miss; cast them to String"
        )
    keys = [[frame[key] for key in own.keys] for own, frame in zip(sources, frames, strict=True)]
    return resolved, keys


def _frame(source: _sources.Source) -> pl.DataFrame:
    if isinstance(source.value, pl.LazyFrame):
        raise TypeError(f"`{source.argument}` is a LazyFrame; collect it")
    if isinstance(source.value, pl.Expr):
        raise TypeError(f"`{source.argument}` is a column; give the DataFrame that holds it")
    return source.value
