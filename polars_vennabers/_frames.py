"""Frames of calibrators, and how they travel into a query."""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from polars_vennabers import _inputs, _native, _plugin


def calibrator_column(argument: str, frame: pl.DataFrame) -> str:
    """Find the one calibrator column by its dtype."""
    found = [
        name
        for name, dtype in frame.schema.items()
        if isinstance(dtype, pl.Struct) and pl.Field("payload", pl.Binary) in dtype.fields
    ]
    if not found:
        raise TypeError(
            f"`{argument}` has no calibrator among its columns {frame.columns}; "
            "pass what a fit returned, without unnesting it"
        )
    if len(found) > 1:
        raise ValueError(f"`{argument}` has several calibrator columns, {found}; select one")
    return found[0]


def as_frame(argument: str, calibrators: object) -> pl.DataFrame | None:
    """Give calibrators that are data as a frame, and None for a column of the query."""
    if isinstance(calibrators, pl.DataFrame):
        return calibrators
    if isinstance(calibrators, pl.Series):
        return calibrators.to_frame()
    if isinstance(calibrators, str | pl.Expr):
        return None
    if isinstance(calibrators, pl.LazyFrame):
        raise TypeError(f"`{argument}` is a LazyFrame; collect it")
    raise TypeError(
        f"`{argument}` is of type {type(calibrators).__name__}; "
        "give a DataFrame, Series, column name or expression of calibrators"
    )


def known_codes(source: object, by: Sequence[str]) -> dict[int, pl.Expr]:
    """Give, for the position of each Enum or Categorical key, the codes that rows have for it."""
    columns = source.get_columns() if isinstance(source, pl.DataFrame) else []
    found = {}
    for column in columns:
        if column.name in by and column.dtype in (pl.Categorical, pl.Enum):
            dtype = pl.dtype_of(_inputs.named(column.name))
            distinct = pl.lit(column.unique(maintain_order=True)).implode()
            codes = distinct.cast(dtype.wrap_in_list(), strict=False).to_physical()
            # An Enum's categories would be hashed each time that it enters the plugin.
            unless_enum = (cs.by_name(column.name) - cs.enum()).alias("key")
            inputs = [codes, pl.lit(None).cast(pl.dtype_of(pl.struct(pl.lit(None), unless_enum)))]
            found[by.index(column.name)] = _plugin.call("known_codes", inputs, key=column.name)
    return found


def wrap(
    argument: str,
    source: pl.DataFrame | pl.LazyFrame,
    fold: str | None,
    by: Sequence[str],
    options: bytes,
) -> tuple[bytes, pl.Expr]:
    """Give a frame's header, and its content as one value that every morsel of a query sees."""

    def content(frame: pl.DataFrame) -> pl.Series:
        packed = _pack(argument, frame, fold, by)
        if not by and (frame.height == 0 or (frame.height > 1 and fold is None)):
            fix = "name their key columns with `by=`" if argument != "fallback" else "pass just one"
            fix = fix if frame.height else "check the filter or file that it came from"
            raise ValueError(f"`{argument}` has {frame.height} calibrators; {fix}")
        return _native.wrap_frame(packed, options)

    empty = _pack(argument, pl.DataFrame(schema=source.collect_schema()), fold, by)
    if isinstance(source, pl.DataFrame):
        known = content(source)
        # Only an imploded literal reaches every morsel whole.
        return _native.frame_header(empty, known, options), pl.lit(known).implode()
    later = pl.lit(0).map_batches(
        lambda _: content(source.collect()), pl.Struct({"content": pl.Binary}), returns_scalar=True
    )
    return _native.frame_header(empty, None, options), later


def _pack(argument: str, frame: pl.DataFrame, fold: str | None, by: Sequence[str]) -> pl.Series:
    """Pack the calibrator, fold and key columns into one struct."""
    calibrator = calibrator_column(argument, frame)
    named = [(name, "by") for name in by]
    for name, option in named if fold is None else [(fold, "fold"), *named]:
        if name not in frame.columns or name == calibrator:
            raise ValueError(
                f"`{option}` names {name!r}, but `{argument}` has the columns {frame.columns}; "
                "fit with a `group_by` on that column, or correct the name"
            )
    columns = [frame[name] for name in [calibrator, *([] if fold is None else [fold]), *by]]
    if objects := [item.name for item in columns if item.dtype == pl.Object]:
        raise TypeError(f"`{argument}` has the Object columns {objects}; cast them to String")
    # Categories would be hashed again each time that they cross into the plugin.
    plain = [c.cast(pl.String) if c.dtype in (pl.Categorical, pl.Enum) else c for c in columns]
    return pl.DataFrame(plain).to_struct(calibrator).rechunk()


def pooled_payload(pooled: object) -> bytes | None:
    if pooled is None:
        return None
    if (frame := as_frame("pooled", pooled)) is None:
        raise TypeError("`pooled` is a column; fit it first, and give the DataFrame that holds it")
    payloads = frame[calibrator_column("pooled", frame)].struct["payload"]
    if len(payloads) != 1:
        raise ValueError(
            f"`pooled` has {len(payloads)} calibrators; give the one that was fitted on all "
            "segments, and with folds fit each fold's segments with that fold's own"
        )
    if payloads[0] is None:
        raise ValueError("`pooled` is null, as its fit had too few rows; fit it on more")
    return bytes(payloads[0])
