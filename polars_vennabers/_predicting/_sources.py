"""The calibrators and fallbacks of a prediction, and how they travel into a query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_vennabers import _native
from polars_vennabers._core import _frames, _inputs, _options
from polars_vennabers._typing import Label, Loss, Merge


@dataclass(frozen=True)
class Source:
    """The calibrators or one fallback, with the key columns by which rows find them."""

    argument: str
    value: pl.DataFrame | pl.LazyFrame | pl.Expr
    keys: list[str]

    def pack(self, frame: pl.DataFrame, fold: str | None) -> pl.Series:
        packed = _frames.pack(self.argument, frame, fold, self.keys)
        if not self.keys and (frame.height == 0 or (frame.height > 1 and fold is None)):
            fix = {
                "fallback": "pass just one, or a list of frames that have some columns of `by`",
            }.get(self.argument, "name their key columns with `by=`")
            fix = fix if frame.height else "check the filter or file that it came from"
            raise ValueError(f"`{self.argument}` has {frame.height} calibrators; {fix}")
        return packed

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


def listed(argument: str, calibrators: object, fallback: object, by: list[str]) -> list[Source]:
    """List the sources in the order that they are tried."""
    main = _value(argument, calibrators)
    if by and isinstance(main, pl.Expr):
        raise ValueError(
            f"`by` looks keys up in a frame, but `{argument}` is a column; "
            "leave `by` out, or pass the frame of calibrators, as from `pl.read_parquet`"
        )
    sources = [Source(argument, main, by)]
    if isinstance(fallback, list | tuple):
        for at, item in enumerate(fallback):
            value = _value(name := f"fallback[{at}]", item)
            columns = [] if isinstance(value, pl.Expr) else value.collect_schema().names()
            sources.append(Source(name, value, [key for key in by if key in columns]))
    elif fallback is not None:
        sources.append(Source("fallback", _value("fallback", fallback), []))
    return sources


def _value(argument: str, given: object) -> pl.DataFrame | pl.LazyFrame | pl.Expr:
    frame = given if isinstance(given, pl.LazyFrame) else _frames.as_frame(argument, given)
    return _inputs.column(argument, given) if frame is None else frame


def options(
    sources: Sequence[Source],
    fold: str | None,
    *,
    classes: Sequence[Label] | None = None,
    loss: Loss | None = None,
    merge: Merge | None = None,
    details: bool = False,
) -> dict[str, Any]:
    """Check a prediction's options, and spell them as Rust reads them."""
    by = sources[0].keys
    return {
        "fold": fold,
        "keys": len(by),
        "classes": _options.classes(classes),
        "loss": _options.optional_choice("loss", loss, Loss),
        "merge": _options.optional_choice("merge", merge, Merge),
        "details": _options.flag("details", details),
        "sources": [
            {"header": None, "keys": list(map(by.index, source.keys)), "coded": []}
            for source in sources
        ],
    }
