"""Running an aggregation for each curve of a chart."""

from collections.abc import Callable
from typing import Any

import polars as pl

from polars_vennabers._core import _inputs, _options
from polars_vennabers._judging._compare import Comparison
from polars_vennabers._typing import Column, Frame, Keys, Models
from polars_vennabers.plot import _layout


class Curves(Comparison):
    """A `series` for each model, in a `panel` for each segment."""

    def __init__(
        self,
        frame: Frame,
        models: Models,
        label: Column,
        by: Keys | None,
        period: pl.Expr | None = None,
        **options: Any,
    ) -> None:
        names = _options.keys(by)
        keys = [(name, _inputs.named(name)) for name in names]
        keys += [] if period is None else [("period", period)]
        super().__init__(frame, models, label, keys, **options)
        if len(self.models) > len(_layout.COLOURS):
            raise ValueError(f"found {len(self.models)} models; give 1 to {len(_layout.COLOURS)}")
        segments = list(self.keys)[: len(names)]
        if segments:
            _layout.check_size(self.rows.n_unique(segments), len(self.models))
        self.panel = _layout.describe(names, segments)

    def table(self, aggregate: Callable[[pl.Expr], pl.Expr]) -> pl.DataFrame:
        """Tabulate a struct, or list of structs, with its `series` and `panel`."""
        tables = []
        for table in self.by_segment(aggregate):
            table = table.select("value", series="model", panel=self.panel)
            if table["value"].dtype == pl.List:
                table = table.explode("value", empty_as_null=False)
            tables.append(table.drop_nulls("value").unnest("value"))
        table = not_empty(pl.concat(tables, how="diagonal"))
        if "class" in table.columns:
            panel = _layout.joined(pl.col("panel"), "class " + pl.col("class"))
            table = table.with_columns(panel=panel).drop("class")
            _layout.check_size(table.select("series", "panel").n_unique())
        return table


def not_empty(table: pl.DataFrame) -> pl.DataFrame:
    if table.is_empty():
        raise ValueError("there is no row with a label and every prediction; check for nulls")
    return table
