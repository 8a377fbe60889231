import html

import polars as pl
import pytest
import vl_convert
from support import CLASSES, FIT, draw, draw_pets, refused, table

import polars_vennabers as va
from polars_vennabers import plot

ODD = "^a.b['c\"\\ <d>]$"
ROWS = draw(3000).with_columns(p=va.predict("score", FIT)).with_columns(pl.col("score").alias(ODD))
PETS = draw_pets(500).with_columns(p=pl.struct(CLASSES))
CHARTS = {
    "map": lambda: plot.calibrator(ROWS.select(FIT)),
    "map by key": lambda: plot.calibrator(ROWS.group_by("key").agg(FIT)),
    "map of many": lambda: plot.calibrator(draw(3000, segments=10).group_by("key").agg(FIT)),
    "map of pairs": lambda: plot.calibrator(
        PETS.group_by("key").agg(va.fit_multiclass(CLASSES, "pet"))
    ),
    "map of regression": lambda: plot.calibrator(
        ROWS.select(va.fit_regression("score", "outcome")), merge="minimax"
    ),
    "map of Platt": lambda: plot.calibrator(
        ROWS.select(va.fit_platt("score", "label")).to_series()
    ),
    "corp": lambda: plot.reliability(
        ROWS, {"raw": "score", "calibrated": "p"}, "label", resamples=50
    ),
    "binned": lambda: plot.reliability(
        ROWS.lazy(), ["score", "p"], "label", by="key", method="binned", bands="confidence"
    ),
    "classes": lambda: plot.reliability(PETS, "p", "pet", bands=None),
    "decomposition": lambda: plot.decomposition(ROWS, ["score", "p"], "label", by="key"),
    "residuals": lambda: plot.residuals(
        ROWS,
        ["score", va.predict("score", va.fit_regression("score", "outcome")).alias("r")],
        "outcome",
    ),
}


def data(chart):
    (rows,) = chart.to_dict()["datasets"].values()
    return pl.DataFrame(rows, infer_schema_length=None)


@pytest.mark.parametrize("name", CHARTS)
def test_renders_with_titled_axes(name):
    svg = vl_convert.vegalite_to_svg(CHARTS[name]().to_dict())
    assert svg.count("role-axis-title") >= 2
    assert "NaN" not in svg


def test_names_stay_text():
    rows = ROWS.with_columns(pl.lit(ODD).alias("seg.[0]"))
    for chart in (
        plot.reliability(rows, ODD, "label", by="seg.[0]", resamples=10),
        plot.decomposition(rows, ODD, "label", by="seg.[0]"),
        plot.residuals(rows, ODD, "outcome", by="seg.[0]"),
        plot.calibrator(rows.group_by("seg.[0]").agg(FIT)),
    ):
        assert f">seg.[0] = {ODD}<" in html.unescape(vl_convert.vegalite_to_svg(chart.to_dict()))


def test_charts_show_what_the_expressions_give():
    drawn = data(plot.reliability(ROWS, "score", "label", method="binned")).drop_nulls("estimate")
    assert (
        drawn["probability", "estimate"].rows()
        == table(ROWS, va.reliability("score", "label"))[:, :2].rows()
    )
    drawn = data(plot.calibrator(ROWS.select(FIT))).with_columns(
        p=va.predict("score", ROWS.select(FIT))
    )
    assert drawn["lower", "upper", "value"].rows() == drawn["p"].struct.unnest().rows()
    drawn = data(plot.residuals(ROWS, "score", "outcome", bins=1))
    assert drawn["residual"].item() == pytest.approx((ROWS["outcome"] - ROWS["score"]).mean())


def test_a_model_named_like_the_outcome_does_not_replace_it():
    drawn = data(plot.residuals(ROWS, pl.col("outcome") + 1, "outcome", bins=1))
    assert drawn["residual"].item() == pytest.approx(-1)


def test_charts_stay_small():
    rows = draw(400_000, segments=48)
    assert data(plot.reliability(rows, "score", "label", by="key", resamples=5)).height <= 5000
    assert data(plot.calibrator(rows.group_by("key").agg(FIT))).height <= 5000


def test_mistakes_are_named():
    with refused("can have 48"):
        plot.reliability(ROWS, "p", "label", by="score")
    with refused("out-of-range"):
        plot.reliability(ROWS, "outcome", "label")
    with refused("no row"):
        plot.decomposition(ROWS.clear(), "score", "label")
    with refused("NaN or infinite in 3000"):
        plot.residuals(ROWS, pl.col("score") / 0, "outcome")
    with refused("infinite"):
        plot.decomposition(ROWS, pl.col("score").round(), "label", loss="log")


def test_binned_bands_widen_with_uneven_weights_and_ignore_their_scale():
    def widths(**options):
        drawn = data(plot.reliability(ROWS, "score", "label", method="binned", **options))
        return (drawn["band_upper"] - drawn["band_lower"]).drop_nulls()

    assert widths(weight=pl.lit(100)).to_list() == pytest.approx(widths().to_list())
    assert (widths(count=pl.lit(100)) < widths() / 9).all()
    assert (widths(weight=pl.col("key") ** 3) > widths()).all()
