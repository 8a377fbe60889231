"""Runs the examples in docstrings, the README and the docs as tests."""

import os
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE
from tempfile import TemporaryDirectory

import polars as pl
from hypothesis import settings
from sybil import Sybil
from sybil.parsers import markdown, rest

import polars_vennabers as va

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")

FLAGS = ELLIPSIS | NORMALIZE_WHITESPACE


def enter_scratch_folder(namespace):
    namespace["_home"], namespace["_scratch"] = os.getcwd(), TemporaryDirectory()
    os.chdir(namespace["_scratch"].name)


def leave_scratch_folder(namespace):
    os.chdir(namespace["_home"])
    namespace["_scratch"].cleanup()


docstrings = Sybil(
    [rest.DocTestParser(FLAGS)],
    patterns=["polars_vennabers/_*.py", "polars_vennabers/_export/*.py"],
    setup=lambda namespace: namespace.update(pl=pl, va=va),
)
pages = Sybil(
    [markdown.PythonCodeBlockParser(doctest_optionflags=FLAGS)],
    patterns=["README.md", "docs/*.md"],
    excludes=["docs/spark.md"],
    setup=enter_scratch_folder,
    teardown=leave_scratch_folder,
)
pytest_collect_file = (docstrings + pages).pytest()
