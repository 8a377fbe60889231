"""Segments within segments: `pooled_by`, and lists of fallbacks."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import CLASSES, ENGINES, FIT, draw, draw_pets, refused, result

import polars_vennabers as va

BY = ["country", "city"]
ROWS = (
    draw(2400, segments=6)
    .hstack(draw_pets(2400).drop("key"))
    .with_columns(
        country=pl.col("key").replace_strict(dict(enumerate(["fr", "fr", "uk", "uk", None, None]))),
        city=pl.format("city {}", "key"),
        fold=pl.int_range(2400) % 2,
    )
)
FITS = {
    "binary": lambda **options: va.fit("score", "label", weight="cat", **options),
    "multiclass": lambda **options: va.fit_multiclass(CLASSES, "pet", **options),
    "regression": lambda **options: va.fit_regression("score", "outcome", **options),
}
BY_COUNTRY = ROWS.group_by("country").agg(FIT)
LEANING = {"pooled": BY_COUNTRY, "pooled_by": "country"}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", FITS)
@pytest.mark.parametrize("parent", [["country"], ["fold"], ["fold", "country"]], ids=str)
def test_each_group_has_the_bytes_of_a_fit_with_its_own_parent(task, parent, engine):
    fit, keys = FITS[task], [*parent, "city"]
    expected = pl.concat(
        part.group_by(keys).agg(calibrator=fit(pooled=part.select(fit())))
        for _, part in ROWS.group_by(parent)
    )
    leaning = fit(pooled=ROWS.group_by(parent).agg(fit()), pooled_by=parent)
    found = ROWS.lazy().group_by(keys).agg(calibrator=leaning).collect(engine=engine)
    assert_frame_equal(found.sort(keys), expected.sort(keys))


@pytest.mark.parametrize("by", [BY, ["city"], ["city", "country"]], ids=str)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["uk", "fr"])])
def test_passes_and_every_text_dtype_find_the_same_parents(by, dtype):
    rows, fit = ROWS.cast({"country": dtype}), va.fit("score", "label", **LEANING)
    expected = ROWS.group_by("city").agg(calibrator=fit).sort("city")
    for found in (
        rows.group_by(by).agg(calibrator=fit),
        va.fit_streaming(rows, "score", "label", by=by, **LEANING),
    ):
        assert_frame_equal(found.sort("city")["city", "calibrator"], expected)


def test_a_frame_of_one_parent_needs_no_groups():
    rows = ROWS.filter(country="uk")
    expected = rows.select(calibrator=va.fit("score", "label", pooled=rows.select(FIT)))
    assert rows.select(calibrator=va.fit("score", "label", **LEANING)).equals(expected)
    assert va.fit_streaming(rows, "score", "label", **LEANING).equals(expected)
    assert va.fit_streaming(rows.clear(), "score", "label", **LEANING).item() is None


def test_a_missing_or_null_parent_gives_null():
    parents = BY_COUNTRY.drop_nulls("country").with_columns(
        pl.when(country="fr").then("calibrator")
    )
    options = {"pooled": parents, "pooled_by": "country"}
    for found in (
        ROWS.group_by(BY).agg(calibrator=va.fit("score", "label", **options)),
        va.fit_streaming(ROWS, "score", "label", by=BY, **options),
    ):
        assert found.drop_nulls("calibrator")["country"].to_list() == ["fr", "fr"]


@pytest.mark.parametrize("parents", [BY_COUNTRY, BY_COUNTRY.clear()], ids=["known", "unknown"])
def test_a_group_with_several_parents_is_refused(parents):
    options = {"pooled": parents, "pooled_by": "country"}
    with refused("a group has both.*country.*pooled_by"):
        ROWS.group_by("fold").agg(va.fit("score", "label", **options))
    for by in ("fold", None):
        with refused("a group has both.*country.*pooled_by"):
            va.fit_streaming(ROWS, "score", "label", by=by, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooled_by": "country"}, "pass that too"),
        ({"pooled": BY_COUNTRY, "pooled_by": "city"}, "`pooled_by` names 'city'"),
        ({"pooled": BY_COUNTRY, "pooled_by": pl.col("country")}, "`pooled_by` is"),
        ({"pooled": ROWS.group_by(BY).agg(FIT), "pooled_by": "country"}, "apart to `pooled_by="),
        ({"pooled": BY_COUNTRY.rename({"country": "fold"}), "pooled_by": "fold"}, "Int64.*cast"),
    ],
)
def test_mistakes_with_parents_are_named(options, message):
    with refused(message):
        ROWS.group_by("fold", *BY).agg(va.fit("score", "label", **options))


# A known city, an unseen one, a null one, one whose country is null too, and an unseen country.
NEW = pl.DataFrame(
    {
        "score": 0.4,
        "country": ["fr", "fr", "fr", "uk", "no"],
        "city": ["city 0", "Metz", "city 1", "Hull", "Oslo"],
    }
)


def levels(*fold):
    """Calibrators by city, by country and of all rows, and the one for each row of NEW."""
    cities = ROWS.group_by(*fold, *BY).agg(FIT)
    cities = cities.with_columns(pl.when(pl.col("city") != "city 1").then("calibrator"))
    countries = ROWS.group_by(*fold, "country").agg(FIT)
    countries = countries.with_columns(pl.when(country="fr").then("calibrator"))
    pooled = ROWS.group_by(*fold).agg(FIT) if fold else ROWS.select(FIT)
    france = countries.filter(country="fr")
    return cities, countries, pooled, [cities.filter(city="city 0"), france, france, pooled, pooled]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["no", "uk", "fr"])])
def test_fallbacks_are_tried_in_order(engine, dtype):
    cities, countries, pooled, chosen = levels()
    expected = pl.concat(result(NEW[0], va.predict("score", level)) for level in chosen)
    new, cities = NEW.cast({"country": dtype}), cities.cast({"country": dtype})
    for second in (countries, countries.lazy(), countries.cast({"country": dtype})):
        for last in (pooled, pooled.lazy(), pooled.to_series()):
            predict = va.predict("score", cities, by=BY, fallback=[second, last])
            assert_frame_equal(result(new, predict, engine), expected)
    found = result(new, va.predict("score", cities, by=BY, fallback=[countries]), engine)
    assert found["lower"].is_null().to_list() == [False] * 3 + [True] * 2


def test_fallbacks_are_tried_in_order_with_folds_and_by_the_scorer():
    cities, countries, pooled, chosen = levels("fold")
    scores, options = {0: "score", 1: "score"}, {"by": BY, "fallback": (countries, pooled)}
    expected = pl.concat(result(NEW[0], va.predict_cross(scores, level)) for level in chosen)
    assert_frame_equal(result(NEW, va.predict_cross(scores, cities, **options)), expected)
    scorer = va.scorer(cities, **options)
    assert [scorer({0: x, 1: x}, *key) for x, *key in NEW.rows()] == expected.rows()


def test_a_frame_outside_a_list_has_no_keys():
    cities, countries, *_ = levels()
    with refused("`fallback` has 3 calibrators.*a list"):
        va.predict("score", cities, by=BY, fallback=countries)
    with refused(r"`fallback\[1\]` has 2 calibrators"):
        va.predict("score", cities, by=BY, fallback=[countries, ROWS.group_by("fold").agg(FIT)])


@pytest.mark.parametrize(
    ("score", "fit", "option"),
    [
        (CLASSES, FITS["multiclass"], "logits"),
        ("score", lambda **given: FITS["binary"](check_direction=False, **given), "descending"),
    ],
)
def test_a_fallback_must_take_the_same_scores(score, fit, option):
    rows = ROWS.with_columns(pl.col(CLASSES) * 2)
    for flag in (False, True):
        cities = rows.group_by("city").agg(calibrator=fit(**{option: flag}))
        other = rows.select(calibrator=fit(**{option: not flag}))
        with refused(f"differ in `{option}`"):
            ROWS.select(va.predict(score, cities, by="city", fallback=[cities, other]))
        with refused(f"differ in `{option}`"):
            va.scorer(cities, by="city", fallback=other)
        folds = pl.concat([cities[:1, 1:], other]).with_columns(fold=np.arange(2))
        with refused(f"only some folds.*{option}"):
            va.predict_cross({0: score, 1: score}, folds)
