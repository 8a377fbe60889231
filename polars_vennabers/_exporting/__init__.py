"""Calibrators for use outside a Polars query."""

from polars_vennabers._exporting.service import Scorer, scorer
from polars_vennabers._exporting.sql import to_sql

__all__ = ["Scorer", "scorer", "to_sql"]
