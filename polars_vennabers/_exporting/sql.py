"""Calibrators as one SQL query."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_vennabers import _native
from polars_vennabers._core import _inputs, _options
from polars_vennabers._exporting import formulas, matching, search
from polars_vennabers._exporting.export import Resolved, resolve
from polars_vennabers._typing import Dialect, ExportFallbacks, Keys, Loss, Merge

if TYPE_CHECKING:
    from polars_vennabers._exporting.dialect import Spelling

MAX_STEPS = 100_000
_MAX_SQLITE_JOINS = 63


def to_sql(
    calibrators: pl.DataFrame | pl.Series,
    table: str | Sequence[str],
    score: str | tuple[str, str] | Mapping[Any, str],
    *,
    by: Keys | None = None,
    fallback: ExportFallbacks | None = None,
    loss: Loss | None = None,
    merge: Merge | None = None,
    dialect: Dialect = "duckdb",
    fold: str = "fold",
    prefix: str = "",
) -> str:
    """Write a query that calibrates a table's scores inside a database. Needs the `sql` extra.

    Its exact bounds are those of `predict`, and its estimate agrees to 1e-12.

    Parameters
    ----------
    calibrators
        Calibrators of any kind but those of several classes, of at most 100,000 steps in all.
    table
        The name of a table or view, or its parts, such as `("schema", "table")`.
    score
        The name of the score column, `(low, high)` for two quantiles, or a mapping from fold to a
        name.
    by, fallback, loss, merge
        As for `predict`.
    dialect
        `"duckdb"`, `"sqlite"`, `"postgres"` or `"spark"`.
    fold
        The column of `calibrators` that names the folds.
    prefix
        Goes before each new column's name. The query fails if the table has one of those names.

    Returns
    -------
    str
        A self-contained SELECT of all columns of `table`, and the fields that `predict` adds.

    Examples
    --------
    >>> import duckdb
    >>> held_out = pl.DataFrame({"score": [0.1, 0.35, 0.4, 0.8], "label": [0, 0, 1, 1]})
    >>> query = va.to_sql(held_out.select(va.fit("score", "label")), "new", "score")
    >>> database = duckdb.connect()
    >>> database.execute("CREATE TABLE new AS SELECT 0.9e0 AS score").sql(query).fetchall()
    [(0.9, 0.666..., 1.0, 0.87...)]
    """
    from polars_vennabers._exporting.dialect import Spelling

    dialect = "postgres" if str(dialect) == "postgresql" else dialect
    sql = Spelling(_options.choice("dialect", dialect, Dialect))
    source, keys = resolve(calibrators, fallback, _options.keys(by), fold, loss, merge)
    if source.classes:
        raise TypeError(
            "`to_sql` takes no multiclass calibrator or label set; use `predict`, `scorer` or Spark"
        )
    columns: list[Any] = source.by_fold(score) if source.folds else [score]
    if source.columns == 2:
        if isinstance(score, str) or not isinstance(score, Sequence) or len(score) != 2:
            raise TypeError(f"`score` is {score!r}; give the quantiles' columns, `(low, high)`")
        columns = list(score)
    if not all(isinstance(column, str) for column in columns):
        raise TypeError(
            f"`score` is {score!r}; give a column's name, or one by fold if `calibrators` has "
            f"folds in its column {fold!r}"
        )
    if not isinstance(prefix, str):
        raise TypeError(f"`prefix` is {prefix!r}; give text")
    names = [prefix + field for field in source.fields]
    read = [name.lower() for name in [*columns, *(key.name for key in keys[0])]]
    _inputs.check_free("`table`", read, [name.lower() for name in names], "pass a `prefix`")
    parts = [table] if isinstance(table, str) else table
    if not (isinstance(parts, Sequence) and parts and all(isinstance(part, str) for part in parts)):
        raise TypeError("`table` is no name; give that of a table or view in the database")

    query = _Query(sql, source, keys)
    fields = query.fields(columns, list(map(sql.name, names)))
    if sql.dialect == "sqlite" and len(query.joins) > _MAX_SQLITE_JOINS:
        raise ValueError(
            f"the query needs {len(query.joins)} joins, and SQLite takes {_MAX_SQLITE_JOINS}; "
            "use fewer folds, or round the scores"
        )
    lines = [
        "WITH " + ",\n".join(query.tables),
        "SELECT " + ",\n  ".join(["t.*", *fields]),
        f"FROM {'.'.join(map(sql.name, parts))} AS t",
        *query.joins,
        "WHERE " + "\n  AND ".join(dict.fromkeys(query.checks)),
    ]
    return "\n".join(lines)


class _Query:
    """The tables and joins that lead from a row `t` to its step in each fold."""

    def __init__(self, sql: Spelling, source: Resolved, keys: list[list[pl.Series]]) -> None:
        self.sql, self.source, self.keys = sql, source, keys
        self.tables: list[str] = []
        self.joins: list[str] = []
        self.checks: list[str] = []

    def fields(self, columns: list[str], names: list[str]) -> list[str]:
        sql, source = self.sql, self.source
        if (models := source.native.models(MAX_STEPS)) is None:
            raise ValueError(
                f"the calibrators have more than {MAX_STEPS:,} steps in all; round the scores "
                "to three or four digits, in the fit and in the table, or export fewer keys"
            )
        if not models:
            raise ValueError("there is no calibrator that is not null; fit on more rows")
        model = self._model([(level, row) for level, row, *_ in models])

        # Each curve is looked up on its own, and a fold may have several.
        curves = len(models[0][-1]) // len(columns)
        folds = []
        for at, name in enumerate(name for name in columns for _ in range(curves)):
            column, own = f"t.{sql.name(name)}", [(*each[at], odds) for *_, odds, each in models]
            if any(bits == 64 for bits, *_ in own):
                problem = (
                    f"column {name} is a 32-bit float, but the calibrator was fitted on Float64"
                )
                self.checks.append(
                    sql.refuse(sql.has_type(column, "Float32"), f"{problem}; fit on Float32 scores")
                )
            root = f"CASE WHEN {sql.is_number(column)} THEN {model} END"
            folds.append(self._fold(f"f{at}", sql.score(column), root, [_steps(*x) for x in own]))
        self._refuse_clashes(names)

        tables = [lines for *_, odds, each in models if not odds for _, lines in each]
        is_log_odds = any(lines[0][-1] for lines in tables)
        values = [formulas.value(sql, fold, is_log_odds) for fold in folds]
        if source.meaning == "interval":
            results = formulas.in_order(sql, values)
        else:
            stretches = len(names) > 1 and any(map(_leaves_bounds, tables))
            results = formulas.merged(sql, source.averages_bounds, folds, values, stretches)

        missing = " OR ".join(f"f{at}.id IS NULL" for at in range(len(folds)))
        nans = [(sql.is_nan(fold.score), fold.score) for fold in folds]
        guards = "".join(f" WHEN {is_nan} THEN {score}" for is_nan, score in nans if is_nan)
        return [
            f"CASE WHEN {missing} THEN NULL{guards}\n    ELSE {result} END AS {name}"
            for name, result in zip(names, results[-len(names) :], strict=True)
        ]

    def _join(self, name: str, table: str, condition: str) -> None:
        self.tables.append(table)
        self.joins.append(f"LEFT JOIN venn_abers_{name} AS {name} ON {condition}")

    def _refuse_clashes(self, names: list[str]) -> None:
        """Make the new columns' names ambiguous, and so an error, if the table has them too."""
        row = ", ".join(f"0 AS {name}" for name in names)
        self.joins.append(f"CROSS JOIN (SELECT {row}) AS pass_a_prefix_to_to_sql")
        self.checks += [f"{name} = 0" for name in names]

    def _model(self, places: list[tuple[int, int]]) -> str:
        """Join the keys, and give the number of each row's model, from each one's level and row."""
        tried = []
        for level, columns in enumerate(self.keys):
            rows = {number: row for number, (own, row) in enumerate(places) if own == level}
            if rows and not columns:
                tried.append(str(min(rows)))
                break
            if rows:
                tried.append(self._level(f"k{level}", columns, rows))
        return tried[0] if len(tried) == 1 else f"COALESCE({', '.join(tried)})"

    def _level(self, name: str, keys: list[pl.Series], rows: dict[int, int]) -> str:
        columns, tests = {"id": list(map(str, rows))}, []
        for at, key in enumerate(keys):
            found = matching.match(self.sql, name, at, key.name, key[list(rows.values())].to_list())
            columns |= found.columns
            tests += found.tests
            self.checks += found.checks
        table = self.sql.table(f"venn_abers_{name}", columns, zip(*columns.values(), strict=True))
        self._join(name, table, " AND ".join(tests))
        return f"{name}.id"

    def _fold(
        self, name: str, score: str, node: str, models: list[dict[search.Edge, formulas.Step]]
    ) -> formulas.Fold:
        sql = self.sql
        for depth, nodes in enumerate(search.levels([list(steps) for steps in models])):
            level = f"{name}_{depth}"
            table, child = search.level(sql, level, nodes, score)
            self._join(level, table, f"{level}.id = {node}")
            node = child

        steps = [step for own in models for step in own.values()]
        columns: dict[str, Sequence[float]] = {"id": range(len(steps))}
        step = {}
        for field, values in zip(formulas.Step._fields, zip(*steps, strict=True), strict=True):
            if len(set(values)) == 1:
                step[field] = sql.constant(values[0])
            else:
                # No `prefix` can give a result this name.
                columns[f"{field}_at_step"] = values
                step[field] = f"{name}.{field}_at_step"
        self._join(name, sql.numbers(f"venn_abers_{name}", columns), f"{name}.id = {node}")
        return formulas.Fold(score, step)


def _steps(bits: int, lines: list[_native.Line], is_odds: bool) -> dict[search.Edge, formulas.Step]:
    """List a fold's steps by where they start."""
    # The open end of an interval is infinite, but level.
    if not all(math.isfinite(number) for line in lines if line[4] for number in line[3:5]):
        raise ValueError("scores differ by less than 1e-308; fit on their logarithms")
    # Of the lines that start at one score, only the last has any. Integers are not rounded.
    return {
        search.Edge.of(first): formulas.Step._make([*numbers, float(bits or 64), float(is_odds)])
        for first, *numbers, _ in lines
    }


def _leaves_bounds(lines: list[_native.Line]) -> bool:
    """Tell whether the estimate ever does, as that of a segment may."""
    for (first, lower, upper, intercept, slope, *_), (end, *_) in pairwise([*lines, lines[-1]]):
        scores = (first, math.nextafter(end, -math.inf)) if slope else (0,)
        if not all(lower <= intercept + slope * score <= upper for score in scores):
            return True
    return False
