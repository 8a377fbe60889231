"""Running an aggregation for each model and segment."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from polars_vennabers import _options
from polars_vennabers._inputs import column
from polars_vennabers._typing import Column, Keys
from polars_vennabers.plot import _layout

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
Models: TypeAlias = Column | Sequence[Column] | Mapping[str, Column]


class Comparison:
    """The models and segments that a chart compares."""

    def __init__(
        self, frame: Frame, models: Models, label: Column, by: Keys | None, **weights: Column | None
    ) -> None:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            raise TypeError("`frame` is no Polars frame; convert it, as with `pl.from_pandas`")
        self.frame, keys = frame.lazy(), _options.keys(by)
        self.label = column("label", label)
        self.weights: dict[str, Any] = {
            role: column(role, given) for role, given in weights.items() if given is not None
        }
        if isinstance(models, Mapping):
            self.models = {str(name): column("models", item) for name, item in models.items()}
        else:
            listed = (
                [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
            )
            columns = [column("models", item) for item in listed]
            selected = self.frame.select(columns).collect_schema().names()
            # In a struct, a model cannot replace the label or key that it takes its name from.
            struct = pl.struct(columns).struct.rename_fields(
                [str(at) for at in range(len(selected))]
            )
            self.frame, packed = self.frame.with_columns(_models=struct), pl.col("_models")
            self.models = {name: packed.struct.field(str(at)) for at, name in enumerate(selected)}
        if not 0 < len(self.models) <= len(_layout.COLOURS):
            raise ValueError(f"found {len(self.models)} models; give 1 to {len(_layout.COLOURS)}")

        self.keys = [column("by", key).alias(f"key_{at}") for at, key in enumerate(keys)]
        self.key_names = [f"key_{at}" for at in range(len(keys))]
        self.panel = _layout.describe(keys, [pl.col(name) for name in self.key_names])
        if keys:
            segments = self.frame.select(self.keys).unique().select(pl.len()).collect().item()
            _layout.check_size(segments, len(self.models))

    def dtype(self, model: pl.Expr) -> pl.DataType:
        return self.frame.select(model).collect_schema().dtypes()[0]

    def table(self, aggregate: Callable[[pl.Expr], pl.Expr]) -> pl.DataFrame:
        """Tabulate a struct, or list of structs, with its `series` and `panel`."""
        tables = []
        for series, model in self.models.items():
            value = aggregate(model).alias("value")
            if self.keys:
                query = self.frame.group_by(self.keys).agg(value).sort(self.key_names)
            else:
                query = self.frame.select(value)
            table = query.select("value", series=pl.lit(series), panel=self.panel).collect()
            if table["value"].dtype == pl.List:
                table = table.explode("value", empty_as_null=False)
            tables.append(table.drop_nulls("value").unnest("value"))
        table = pl.concat(tables, how="diagonal")
        if table.is_empty():
            raise ValueError("there is no row with both a prediction and a label; check for nulls")
        if "class" in table.columns:
            panel = _layout.joined(pl.col("panel"), "class " + pl.col("class"))
            table = table.with_columns(panel=panel).drop("class")
            _layout.check_size(table.select("series", "panel").n_unique())
        return table
