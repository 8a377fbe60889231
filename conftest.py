"""Runs the examples in docstrings, the README and the docs as tests."""

import os
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE
from tempfile import TemporaryDirectory

import polars as pl
from hypothesis import settings
from pages import PARSER
from sybil import Sybil
from sybil.parsers import rest

import polars_vennabers as va

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")


def open_page(namespace):
    namespace["_home"], namespace["_scratch"] = os.getcwd(), TemporaryDirectory()
    os.chdir(namespace["_scratch"].name)


def close_page(namespace):
    pl.Config.restore_defaults()
    os.chdir(namespace["_home"])
    namespace["_scratch"].cleanup()


docstrings = Sybil(
    [rest.DocTestParser(ELLIPSIS | NORMALIZE_WHITESPACE)],
    patterns=["polars_vennabers/_*/*.py"],
    setup=lambda namespace: namespace.update(pl=pl, va=va),
)
pages = Sybil(
    [PARSER],
    patterns=["README.md", "docs/*.md"],
    excludes=["docs/spark.md"],
    setup=open_page,
    teardown=close_page,
)
pytest_collect_file = (docstrings + pages).pytest()
