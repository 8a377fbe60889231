import numpy as np
import polars as pl
import pytest
from model_diagnostics.scoring import LogLoss, SquaredError, decompose
from polars.testing import assert_frame_equal
from scipy.stats import binom
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from support import CLASSES, ENGINES, FIT, draw, draw_pets, refused, result, table

import polars_vennabers as va

ROWS = draw(40_000).with_columns(
    pl.col("score").round(3).clip(0.001, 0.999), w=pl.col("outcome").abs()
)
PETS = draw_pets(300)
weights = pytest.mark.parametrize("weight", [None, "w"])


def arrays(rows, weight):
    return (
        rows["score"].to_numpy(),
        rows["label"].cast(int).to_numpy(),
        weight and rows[weight].to_numpy(),
    )


@weights
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(va.brier_score, metrics.brier_score_loss), (va.log_loss, metrics.log_loss)],
)
def test_scores_equal_scikit_learn_in_each_group(ours, theirs, weight, engine):
    rows = ROWS.with_columns(
        pl.when(pl.col("w") < 2).then("score"), text=pl.col("label").cast(pl.String)
    )
    score = ours("score", "text", event="true", weight=weight)
    for key, found in rows.lazy().group_by("key").agg(score).collect(engine=engine).rows():
        p, y, w = arrays(rows.filter(key=key).drop_nulls(), weight)
        assert found == pytest.approx(theirs(y, p, sample_weight=w), rel=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
def test_labels_are_checked_across_morsels(engine):
    rows = pl.concat(
        [draw(250_000).lazy().with_columns(label=pl.lit(name)) for name in ("no", "yes")]
    )
    with refused('"no", "yes"'):
        rows.select(va.brier_score("score", "label", event="Yes")).collect(engine=engine)


def multiclass_brier_score(labels, probabilities):
    """scikit-learn has this only from 1.7."""
    errors = np.asarray(probabilities) - (np.asarray(labels)[:, None] == np.unique(labels))
    return (errors**2).sum(axis=1).mean()


def test_multiclass_scores_and_tables():
    scores, names = CLASSES, sorted(CLASSES)
    for ours, theirs in [
        (va.brier_score, multiclass_brier_score),
        (va.log_loss, metrics.log_loss),
    ]:
        assert PETS.select(ours(scores, "pet")).item() == pytest.approx(
            theirs(PETS["pet"], PETS[names])
        )

    detailed = va.predict(CLASSES, va.fit_multiclass(CLASSES, "pet"), details=True)
    plain = va.predict(CLASSES, va.fit_multiclass(CLASSES, "pet"))
    assert PETS.select(va.log_loss(detailed, "pet")).equals(PETS.select(va.log_loss(plain, "pet")))

    def each(measure):
        return [measure(name, pl.col("pet") == name) for name in CLASSES]

    for measure in (va.reliability, va.corp):
        parts = zip(each(measure), CLASSES, strict=True)
        expected = pl.concat(
            table(PETS, part).with_columns(pl.lit(name).alias("class")) for part, name in parts
        )
        assert_frame_equal(table(PETS, measure(scores, "pet")), expected)
    errors = PETS.select(each(va.calibration_error)).row(0)
    assert PETS.select(va.calibration_error(scores, "pet")).item() == pytest.approx(np.mean(errors))
    parts = pl.concat(result(PETS, part) for part in each(va.corp_decomposition))
    assert_frame_equal(result(PETS, va.corp_decomposition(scores, "pet")), parts.sum())


@pytest.mark.parametrize(
    "measure",
    [
        va.brier_score,
        va.log_loss,
        va.calibration_error,
        va.reliability,
        va.corp,
        va.corp_decomposition,
    ],
)
def test_results_weights_and_empty_groups(measure):
    rows = ROWS[:300].with_columns(
        p=va.predict("score", FIT, details=True), w=pl.col("key").cast(float)
    )
    assert (
        rows.select(measure("p", "label")).rows()
        == rows.select(measure(pl.col("p").struct["probability"], "label")).rows()
    )
    repeated = rows[np.repeat(np.arange(300), rows["key"])].select(measure("score", "label"))
    for options in (
        {"weight": "w"},
        {"count": "w"},
        {"weight": pl.col("w") / 2, "count": pl.lit(2)},
    ):
        weighted = rows.select(measure("score", "label", **options))
        if measure is va.reliability:
            # Its other fields count rows, whatever they weigh.
            weighted, expected = (
                found.item().struct.unnest()[:, :3] for found in (weighted, repeated)
            )
            assert_frame_equal(weighted, expected, check_dtypes=False)
        else:
            assert_frame_equal(weighted, repeated.cast(weighted.schema))
    empty = rows.clear().select(measure("score", "label")).rows()
    assert empty == ([([],)] if measure in (va.reliability, va.corp) else [(None,)])


def test_bins_are_closed_on_the_left():
    rows = pl.DataFrame({"p": [k / 100 for k in range(101)], "y": True})
    bins = table(rows, va.reliability("p", "y", bins=100))
    assert bins["count"].to_list() == [1] * 99 + [2]
    assert rows.select(va.calibration_error("p", "y", bins=7)).item() == pytest.approx(0.5)


@weights
def test_corp_is_the_isotonic_fit(weight):
    p, y, w = arrays(ROWS, weight)
    curve = table(ROWS, va.corp("score", "label", weight=weight))
    assert curve["probability"].to_list() == np.unique(p).tolist()
    np.testing.assert_allclose(
        curve["estimate"], IsotonicRegression().fit(p, y, w).predict(np.unique(p)), atol=1e-12
    )


@weights
@pytest.mark.parametrize(("loss", "scoring"), [("brier", SquaredError()), ("log", LogLoss())])
def test_decomposition_equals_model_diagnostics(loss, scoring, weight):
    p, y, w = arrays(ROWS, weight)
    found = result(ROWS, va.corp_decomposition("score", "label", weight=weight, loss=loss))
    assert_frame_equal(
        found,
        decompose(y, p, w, scoring_function=scoring)[found.columns],
        abs_tol=1e-12,
        rel_tol=1e-9,
    )


@pytest.mark.parametrize(("bands", "rate"), [("consistency", 0.2), ("confidence", 0.5)])
@pytest.mark.parametrize("weight", [None, pl.lit(0.001)])
def test_bands_at_one_probability_are_binomial(bands, rate, weight):
    rows = pl.DataFrame({"p": 0.2, "y": [0, 1] * 200})
    found = table(rows, va.corp("p", "y", weight=weight, bands=bands, level=0.8, resamples=4000))
    assert found.row(0)[3:] == pytest.approx(binom.ppf([0.1, 0.9], 400, rate) / 400, abs=0.004)


def test_bands_are_seeded_and_cover_a_calibrated_curve():
    rows = draw(3000).with_columns(pl.col("score") ** 2)

    def curve(rows, seed):
        return table(rows, va.corp("score", "label", bands="consistency", resamples=200, seed=seed))

    assert curve(rows, 1).equals(curve(rows.reverse(), 1))
    assert not curve(rows, 1).equals(curve(rows, 2))
    inside = pl.col("estimate").is_between("band_lower", "band_upper").mean()
    assert curve(rows, 1).select(inside).item() > 0.75
    assert curve(draw(3000), 1).select(inside).item() < 0.35


def test_chosen_edges():
    rows = pl.DataFrame({"p": [0.0, 0.01, 0.05, 0.7, 1.0], "label": [0, 0, 1, 1, 1]})
    for edges in ([0, 0.01, 0.7, 1], np.array([0.01, 0.7])):
        for dtype in (pl.Float64, pl.Float32):
            found = table(rows.cast({"p": dtype}), va.reliability("p", "label", bins=edges))
            assert found["event_rate", "count"].rows() == [(0, 1), (0.5, 2), (1, 2)]
    error = rows.select(va.calibration_error("p", "label", bins=[0.5])).item()
    assert error == pytest.approx((0.94 + 0.3) / 5)
    for edges in ([0.5, 0.2], [0, 50, 100], [float("nan")]):
        with refused("edges that rise"):
            va.reliability("p", "label", bins=edges)


@weights
def test_quantile_bins_hold_equal_weight_and_keep_ties_together(weight):
    bins = va.reliability("score", "label", bins=8, strategy="quantile", weight=weight)
    counts = table(ROWS.with_columns(pl.col("score") ** 9), bins)["count"]
    np.testing.assert_allclose(counts, [counts.mean()] * 8, rtol=0.02)
    tied = ROWS.with_columns(score=(pl.col("score") > 0.9) / 2)
    assert table(tied, bins)["mean_probability"].to_list() == [0, 0.5]
