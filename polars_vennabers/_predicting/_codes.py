"""Enum and Categorical keys, which travel into Rust as codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from polars_vennabers._core import _inputs, _plugin
from polars_vennabers._predicting._source import Source


@dataclass(frozen=True)
class CodedKey:
    """An Enum or Categorical key, which travels as codes where the rows' dtype allows."""

    name: str
    # Casting the calibrators' keys to one of these dtypes adds no category to it.
    dtypes: cs.Selector

    @classmethod
    def of(cls, name: str, sources: Sequence[Source]) -> "CodedKey | None":
        frames = [source.value for source in sources if name in source.keys]
        dtypes = [f.schema.get(name) if isinstance(f, pl.DataFrame) else None for f in frames]
        if not all(isinstance(dtype, pl.Categorical | pl.Enum) for dtype in dtypes):
            return None
        shared = [
            dtype for dtype in dtypes[:1] if dtype and all(dtype == other for other in dtypes)
        ]
        return cls(name, cs.enum() | cs.by_dtype(shared))

    def _dtype(self, rest: Callable[[pl.Expr], pl.Expr]) -> pl.DataTypeExpr:
        """Give the rows' dtype if it is coded, String for other categories, and else `rest`'s."""
        column = cs.by_name(self.name)
        other = column - self.dtypes
        # Exactly one of these selects the column. Polars 1 takes no selector in a join's key,
        # except within a dtype.
        return pl.dtype_of(
            pl.coalesce(
                column & self.dtypes,
                (other & cs.categorical()).cast(pl.String),
                rest((other - cs.categorical()).as_expr()),
            )
        )

    def rows(self) -> pl.Expr:
        return _inputs.named(self.name).cast(self._dtype(lambda rest: rest)).to_physical()

    def known_codes(self, frame: pl.DataFrame) -> pl.Expr:
        """Give the code that rows have for each of the frame's keys."""
        dtype = self._dtype(lambda rest: rest.is_null().cast(pl.String))
        distinct = pl.lit(frame[self.name].alias("key").unique(maintain_order=True)).implode()
        codes = distinct.cast(dtype.wrap_in_list(), strict=False).to_physical()
        return _plugin.call("known_codes", [codes])
