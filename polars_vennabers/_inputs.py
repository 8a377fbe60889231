"""From the forms that columns may be given in to expressions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from polars_vennabers import _options
from polars_vennabers._typing import Column, FoldScores, Scores


def named(name: str) -> pl.Expr:
    """Select the column of exactly this name, even if it looks like a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return cs.by_name(name).as_expr() if is_pattern else pl.col(name)


def column(argument: str, value: Any) -> pl.Expr:
    if isinstance(value, str):
        return named(_options.name(argument, value))
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, pl.Series):
        return pl.lit(value)
    if getattr(value, "ndim", 0) and not hasattr(value, "columns"):
        series = pl.Series(value)
        return pl.lit(series.alias(series.name or argument))
    raise TypeError(
        f"`{argument}` is of type {type(value).__name__}; "
        "give a column name, an expression, a Series or an array"
    )


def lazy(frame: object) -> pl.LazyFrame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TypeError("`frame` is no Polars frame; convert it, as with `pl.from_pandas`")
    return frame.lazy()


def check_free(owner: str, names: Sequence[str], added: Sequence[str]) -> None:
    if taken := [name for name in names if name in added]:
        raise ValueError(f"{owner} has the columns {taken}, as the result will; rename them")


def times(frame: pl.LazyFrame, time: Column) -> pl.Expr:
    """Give each row's time as a Datetime, since a Date would lose the hours of a duration."""
    given = column("time", time)
    dtype = frame.select(given).collect_schema().dtypes()[0]
    if dtype not in (pl.Date, pl.Datetime):
        raise TypeError(
            f"`time` has dtype {dtype}; give a Date or Datetime, as `str.to_datetime` makes of text"
        )
    return given.cast(pl.Datetime("ms")) if dtype == pl.Date else given


class Labelled(NamedTuple):
    """The inputs of a fit or diagnostic, and the roles of those after the label."""

    columns: list[pl.Expr]
    weights: list[str]


def labelled(
    score: pl.Expr, label: Column, weight: Column | None, count: Column | None, role: str = "label"
) -> Labelled:
    weights = {"weight": weight, "count": count}
    given = {name: column(name, value) for name, value in weights.items() if value is not None}
    return Labelled([score, column(role, label), *given.values()], list(given))


class Packed(NamedTuple):
    """One expression for a set of scores, with its field names if they are known already."""

    expr: pl.Expr
    names: list[str] | None = None


def scores(argument: str, value: Scores) -> Packed:
    """Pack a mapping or list of columns into a struct named by class."""
    if isinstance(value, Mapping):
        columns = [column(argument, item) for item in value.values()]
        return _struct(argument, _options.names(argument, value), columns)
    if isinstance(value, Sequence) and not isinstance(value, str):
        columns = [column(argument, item) for item in value]
        if any(isinstance(item, pl.Expr) and item.meta.has_multiple_outputs() for item in value):
            return Packed(pl.struct(columns))
        names = _options.names(argument, [item.meta.output_name() for item in columns])
        return _struct(argument, names, columns)
    return Packed(column(argument, value))


def fold_scores(value: FoldScores) -> tuple[Packed, list[list[str]]]:
    """Pack each fold's scores into a struct named by fold, and list the known class names."""
    if not isinstance(value, Mapping):
        if isinstance(value, list | tuple):
            raise TypeError(
                "`scores` is a list, but folds match by name; give a mapping from fold to scores"
            )
        return Packed(column("scores", value)), []
    folds = [scores("scores", item) for item in value.values()]
    packed = _struct("scores", _options.names("scores", value), [f.expr for f in folds], "folds")
    return packed, [fold.names for fold in folds if fold.names is not None]


def _struct(
    argument: str, names: list[str], columns: list[pl.Expr], what: str = "classes"
) -> Packed:
    if len(names) < 2:
        raise ValueError(f"`{argument}` has only the {what} {names}; give at least two {what}")
    # A join key may hold no alias. The first column keeps its name, which the result takes.
    apart = [item.name.suffix(f" {at}") for at, item in enumerate(columns[1:])]
    return Packed(pl.struct(columns[0], *apart).struct.rename_fields(names), names)
