"""The inputs that all diagnostics share, and their calls into Rust."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from polars_vennabers._core import _inputs, _options, _plugin
from polars_vennabers._typing import Column, Label, Loss, Scores, Task

Accepted: TypeAlias = Literal["probabilities", "regression", "either"]


def accepted(task: Task | None) -> Accepted:
    """Say what a diagnostic with a `task` option takes. A result says what it is."""
    return "regression" if _options.optional_choice("task", task, Task) else "either"


@dataclass(frozen=True)
class Forecasts:
    """Predictions with their outcomes. `chosen` are the classes to report on, if not all."""

    probability: Scores
    label: Column
    event: Label | None = None
    classes: Sequence[Label] | None = None
    weight: Column | None = None
    count: Column | None = None
    cluster: Column | None = None
    task: Accepted = "probabilities"
    chosen: Sequence[Label] | None = None

    def aggregate(self, function: str, **options: object) -> pl.Expr:
        columns, common = self._inputs()
        if self.cluster is not None:
            columns.append(_inputs.column("cluster", self.cluster))
        return _plugin.aggregate(function, columns, common=common, **options)

    def mean_loss(self, loss: Loss) -> pl.Expr:
        # The plugin gives each row's loss and Polars adds them up, so the query streams.
        columns, common = self._inputs()

        def part(name: str) -> pl.Expr:
            return _plugin.call("row_part", columns, part=name, loss=loss, common=common)

        mean = part("loss").mean()
        if common["weights"]:
            mean /= part("weight").mean()
        # A streaming query broadcasts a lone row, and no single morsel need hold all the labels.
        checks = [columns[0].len(), columns[1].len()]
        if self.event is not None:
            checks += [part("non_event").min(), part("non_event").max()]
            checks.append(part("weight").count() - part("non_event").count())
        name = columns[1].meta.output_name(raise_if_undetermined=False) or ""
        return _plugin.call("checked_mean", [mean, *checks], label=name, event=common["event"])

    def _inputs(self) -> tuple[list[pl.Expr], dict[str, object]]:
        probability = _inputs.scores("probability", self.probability).expr
        columns, weights = _inputs.labelled(probability, self.label, self.weight, self.count)
        return columns, {
            "event": _options.event(self.event),
            "classes": _options.classes(self.classes),
            "weights": weights,
            "task": self.task,
            "chosen": _options.classes(self.chosen),
        }
