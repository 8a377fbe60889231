"""The calls into the Rust expressions."""

from typing import Any

import polars as pl
from polars.plugins import register_plugin_function

from polars_vennabers import _native


def call(function: str, inputs: list[pl.Expr], **options: Any) -> pl.Expr:
    """Call an elementwise function."""
    return register_plugin_function(
        plugin_path=_native.__file__,
        function_name=function,
        args=inputs,
        kwargs=options,
        is_elementwise=True,
        pass_name_to_apply=True,
    )


def aggregate(function: str, inputs: list[pl.Expr], **options: Any) -> pl.Expr:
    """Call an aggregation.

    Imploded, each group is one row, so Polars hands over all groups in a single call.
    Without the closing `first`, Polars 1 would repeat the imploded inputs for every row of a
    streaming query that uses the result.
    """
    return call(function, [column.implode() for column in inputs], **options).first()
