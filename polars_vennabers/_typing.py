"""The types of the public functions' arguments."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import polars as pl

Column: TypeAlias = str | pl.Expr | pl.Series
Scores: TypeAlias = Column | Sequence[Column] | Mapping[Any, Column]
FoldScores: TypeAlias = Column | Mapping[Any, Scores]
Calibrators: TypeAlias = pl.DataFrame | Column
Pooled: TypeAlias = pl.DataFrame | pl.Series
Keys: TypeAlias = str | Sequence[str]
Label: TypeAlias = str | int | float | bool

Band: TypeAlias = Literal["consistency", "confidence"]
Loss: TypeAlias = Literal["log", "brier"]
Merge: TypeAlias = Literal["weighted", "minimax", "midpoint"]
Method: TypeAlias = Literal["ovo", "ovr"]
