"""From the forms that columns may be given in to expressions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_vennabers import _options
from polars_vennabers._typing import Column, FoldScores, Scores


def column(argument: str, value: object) -> pl.Expr:
    if isinstance(value, str):
        return pl.col(value)
    if isinstance(value, pl.Series):
        return pl.lit(value)
    if isinstance(value, pl.Expr):
        return value
    raise TypeError(
        f"`{argument}` is of type {type(value).__name__}; "
        "give a column name, an expression or a Series"
    )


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
        if any(item.meta.has_multiple_outputs() for item in columns):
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
    struct = pl.struct(item.alias(name) for name, item in zip(names, columns, strict=True))
    first = columns[0].meta.output_name(raise_if_undetermined=False)
    return Packed(struct if first is None else struct.alias(first), names)
