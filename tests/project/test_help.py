import pydoc

import pytest

import polars_vennabers as va
from polars_vennabers import plot, sklearn, spark

PUBLIC = [getattr(module, name) for module in (va, plot, sklearn, spark) for name in module.__all__]


@pytest.mark.parametrize("public", PUBLIC)
def test_help_names_types_without_expanding_them(public):
    page = pydoc.plain(pydoc.render_doc(public))
    assert public.__name__ in page
    for clutter in ["polars.expr.expr.", "polars.dataframe.frame.", "collections.abc.", "][polars"]:
        assert clutter not in page
