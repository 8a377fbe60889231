"""One source of calibrators, and how it travels into a query."""

from dataclasses import dataclass, field

import polars as pl

from polars_vennabers import _native
from polars_vennabers._core import _depths, _frames


@dataclass(frozen=True)
class Source:
    """The calibrators or one fallback, with the key columns by which rows find them."""

    argument: str
    value: pl.DataFrame | pl.LazyFrame | pl.Expr
    keys: list[str]
    # If it is one depth of a LazyFrame of segments, these are the keys of all its depths.
    nested_keys: list[str] = field(default_factory=list)

    def pack(self, frame: pl.DataFrame, fold: str | None) -> pl.Series:
        if self.nested_keys:
            parts = _depths.checked(self.argument, frame, self.nested_keys)
            frame = (
                parts[depth] if (depth := len(self.keys)) in parts else self._stand_in(frame, fold)
            )
        packed = _frames.pack(self.argument, frame, fold, self.keys)
        if not self.keys and (frame.height == 0 or (frame.height > 1 and fold is None)):
            fix = {
                "fallback": "pass just one, or a list of frames that have some columns of `by`",
            }.get(self.argument, "name their key columns with `by=`")
            fix = fix if frame.height else "check the filter or file that it came from"
            raise ValueError(f"`{self.argument}` has {frame.height} calibrators; {fix}")
        return packed

    def _stand_in(self, frame: pl.DataFrame, fold: str | None) -> pl.DataFrame:
        """Give a null calibrator in each fold, for a depth that was filtered out."""
        rows = frame[:1] if fold is None else frame.filter(frame[fold].is_first_distinct())
        return rows.with_columns(
            rows[_frames.calibrator_column(self.argument, rows)].clear(len(rows))
        )

    def wrap(self, fold: str | None, options: bytes) -> tuple[bytes | None, pl.Expr]:
        """Give a frame's header, and its content as one value that every morsel of a query sees."""
        if isinstance(source := self.value, pl.Expr):
            return None, source
        schema = source.collect_schema()
        empty = _frames.pack(self.argument, pl.DataFrame(schema=schema), fold, self.keys)
        if isinstance(source, pl.DataFrame):
            known = _native.wrap_frame(self.pack(source, fold), options)
            # Only an imploded literal reaches every morsel whole.
            return _native.frame_header(empty, known, options), pl.lit(known).implode()

        def collect(rows: pl.Series) -> pl.Series:
            wrapped = _native.wrap_frame(self.pack(source.collect(), fold), options)
            return wrapped.new_from_index(0, len(rows))

        # Elementwise, it is called once with a row for each group, and not once for each.
        content = pl.Struct({"content": pl.Binary})
        later = pl.lit(pl.Series([0])).map_batches(collect, content, is_elementwise=True)
        return _native.frame_header(empty, None, options), later.implode()
