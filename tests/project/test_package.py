"""What the package offers on import: its namespace and its extras."""

import inspect
import subprocess
import sys

import polars as pl
import pytest
from support import SIX

import polars_vennabers as va


def test_the_namespace_mirrors_the_functions():
    functions = {name: getattr(va, name) for name in va.__all__ if name.islower()}
    for name, function in functions.items():
        signature = inspect.signature(function, eval_str=True)
        if signature.return_annotation is pl.Expr:
            method = inspect.signature(getattr(pl.col("x").venn_abers, name), eval_str=True)
            assert list(method.parameters.values()) == list(signature.parameters.values())[1:]
    method = pl.col("score").venn_abers.fit("label", event=0)
    assert SIX.select(method).equals(SIX.select(va.fit("score", "label", event=0)))


@pytest.mark.parametrize(
    ("extra", "package"), [("plot", "altair"), ("sklearn", "sklearn"), ("spark", "pyspark")]
)
def test_extras_load_only_on_demand_and_say_how_to_install(extra, package):
    script = (
        f"import sys, polars_vennabers; assert not {{{package!r}, 'numpy'}} & set(sys.modules);"
        f"sys.modules[{package!r}] = None; import polars_vennabers.{extra}"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert f'pip install "polars-vennabers[{extra}]"' in error
