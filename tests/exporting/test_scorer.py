import datetime as dt
import math
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import CLASSES, FIT, draw, draw_pets, refused, result

import polars_vennabers as va

ROWS = draw(1500).with_columns(pl.col("score").round(2), fold=pl.int_range(1500) % 3)
PETS = draw_pets(600).with_columns(fold=pl.int_range(600) % 2)
SCORES = [*ROWS["score"][:100], *draw(100, 1)["score"], -math.inf, math.inf, -0.0]
FITS = [
    (FIT, {}),
    (FIT, {"loss": "brier"}),
    (va.fit_regression("score", "outcome"), {}),
    (va.fit_regression("score", "outcome"), {"merge": "minimax"}),
    (va.fit_isotonic("score", "label"), {}),
    (va.fit_platt("score", "label"), {}),
]


@pytest.mark.parametrize(("fit", "options"), FITS)
def test_the_bits_of_predict(fit, options):
    calibrator = ROWS.select(fit)
    scorer = pickle.loads(pickle.dumps(va.scorer(calibrator, **options)))
    expected = result(pl.DataFrame({"score": SCORES}), va.predict("score", calibrator, **options))
    assert [scorer(score)._asdict() for score in SCORES] == expected.to_dicts()
    assert scorer(None) is None
    assert all(map(math.isnan, scorer(math.nan)))


@pytest.mark.parametrize(("fit", "options"), FITS)
def test_the_bits_of_predict_cross(fit, options):
    folds = ROWS.group_by("fold").agg(fit)
    new = pl.DataFrame({"2": SCORES, "0": SCORES[::-1], "1": 0.5})
    expected = result(new, va.predict_cross(pl.struct(pl.all()), folds, **options))
    assert list(map(va.scorer(folds, **options), new.to_dicts())) == expected.rows()


@pytest.mark.parametrize("options", [{}, {"method": "ovr"}, {"logits": True}])
def test_multiclass_by_name_position_and_fold(options):
    fit = va.fit_multiclass([pl.col(name) * 2 for name in CLASSES], "pet", **options)
    calibrator, folds, new = PETS.select(fit), PETS.group_by("fold").agg(fit), PETS[:50, CLASSES]
    scorer, expected = va.scorer(calibrator), result(new, va.predict(CLASSES, calibrator)).rows()
    assert list(map(scorer, new.to_numpy())) == expected
    assert list(map(scorer, new[CLASSES[::-1]].to_dicts())) == expected
    crossed = result(new, va.predict_cross({0: CLASSES, 1: CLASSES}, folds)).rows()
    assert [va.scorer(folds)({1: row, 0: row}) for row in new.rows()] == crossed
    assert scorer([0.5, None, 0.5]) is None


def test_classes_that_are_no_python_names():
    names = {"1": "cat", "class": "dog", "a b": "bird"}
    pets = PETS.with_columns(pl.col("pet").replace({pet: name for name, pet in names.items()}))
    found = va.scorer(pets.select(va.fit_multiclass(names, "pet")))([0.2, 0.3, 0.5])
    assert list(pickle.loads(pickle.dumps(found))._asdict()) == list(names)


@pytest.mark.parametrize("has_fallback", [False, True])
def test_keys(has_fallback):
    town = pl.col("key").replace_strict({0: "north", 1: "south", 2: None, 3: "unseen"})
    rows = ROWS.with_columns(town=town, share=pl.col("fold").cast(float).replace(1.0, math.nan))
    calibrators = rows.filter(pl.col("key") < 3).group_by("town", "share").agg(FIT)
    options = {"by": ["town", "share"], "fallback": rows.select(FIT) if has_fallback else None}
    scorer, new = va.scorer(calibrators, **options), rows[:200]
    found = [scorer(*row) for row in new["score", "town", "share"].rows()]
    expected = new.select(va.predict("score", calibrators, **options)).to_series()
    assert [row and row._asdict() for row in found] == expected.to_list()


AUTUMN = pl.Series([dt.datetime(2026, 10, 25, hour, 30) for hour in (0, 1)]).cast(
    pl.Datetime("us", "Europe/Berlin")
)
DAYS = [dt.date(1969, 12, 31), dt.date(2026, 1, 1)]
NANOSECONDS = pl.Series([-1001, 1002])


@pytest.mark.parametrize(
    ("known", "asked", "unseen"),
    [
        (pl.Series([Decimal("0.10"), Decimal("2.00")]), [0.1, np.int64(2)], 0.101),
        (pl.Series([Decimal(10**37 + 1), Decimal(10**37)]), [10**37 + 1, 1e37], math.nan),
        (pl.Series([2**64 - 1, 3], dtype=pl.UInt64), [np.uint64(2**64 - 1), 3.0], 2**200),
        (pl.Series([-1, 1], dtype=pl.Int8), [Decimal(-1), np.True_], 1.5),
        (pl.Series([0.0, 2.0]), [-0.0, 2], math.inf),
        (pl.Series([False, True]), [0, np.True_], 2),
        (pl.Series(["a", ""], dtype=pl.Categorical), [np.str_("a"), ""], "A"),
        (pl.Series([b"a", b""]), [b"a", b""], b"b"),
        (pl.Series(DAYS), DAYS, dt.date.min),
        (AUTUMN, AUTUMN.to_list(), dt.datetime.now(dt.timezone.utc)),
        (AUTUMN.dt.cast_time_unit("ms"), AUTUMN.to_pandas(), AUTUMN[0].replace(microsecond=1)),
        (NANOSECONDS.cast(pl.Datetime("ns")), map(pd.Timestamp, NANOSECONDS), pd.Timestamp(1000)),
        (NANOSECONDS.cast(pl.Duration("ns")), map(pd.Timedelta, NANOSECONDS), pd.Timedelta(1000)),
        (pl.Series([dt.time(1), dt.time(2)]), [dt.time(1), dt.time(2)], dt.time(3)),
    ],
)
def test_a_key_finds_its_equal_whatever_its_python_type(known, asked, unseen):
    calibrators = ROWS.group_by("key").agg(FIT)[:2].with_columns(key=known)
    expected = result(calibrators, va.predict(pl.lit(0.5), "calibrator")).rows()
    scorer = pickle.loads(pickle.dumps(va.scorer(calibrators, by="key")))
    assert [scorer(0.5, key) for key in asked] == expected
    assert scorer(0.5, unseen) is None


def test_keys_that_have_lost_their_nanoseconds_are_refused():
    calibrators = ROWS.group_by("key").agg(FIT).with_columns(pl.col("key").cast(pl.Datetime("ns")))
    with refused("have nanoseconds"):
        va.scorer(calibrators, by="key")(0.5, calibrators["key"][0])


def test_numbers_of_every_type():
    narrow = ROWS.cast({"score": pl.Float32})
    single, double = va.scorer(narrow.select(FIT)), va.scorer(ROWS.select(FIT))
    expected = result(narrow[:50], va.predict("score", narrow.select(FIT))).rows()
    assert list(map(single, ROWS["score"][:50])) == expected
    assert list(map(single, narrow["score"][:50].to_numpy())) == expected
    assert double(1) == double(np.int8(1)) == double(Decimal(1)) == double(np.float64(1))
    with refused("narrower|Float32"):
        double(np.float32(0.7))


@pytest.mark.parametrize("stored", sorted(Path(__file__).parents[1].glob("data/format_*/binary.*")))
def test_stored_calibrators(stored):
    calibrator = pl.read_parquet(stored)["calibrator"][:1]
    expected = result(pl.DataFrame({"score": SCORES}), va.predict("score", calibrator))
    assert list(map(va.scorer(calibrator), SCORES)) == expected.rows()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child():
    program = """
import os, pickle, signal
import polars as pl, polars_vennabers as va
rows = pl.select(score=pl.int_range(200_000) / 2e5, label=pl.int_range(200_000) % 7 == 0)
calibrator = rows.select(va.fit("score", "label"))
expected, scorer = rows.select(va.predict("score", calibrator))[100_000, 0], va.scorer(calibrator)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(pickle.loads(pickle.dumps(scorer))(0.5)._asdict() != expected)
raise SystemExit(os.wait()[1] != 0)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_mistakes_are_named():
    keyed = va.scorer(ROWS.group_by("key").agg(FIT), by="key", fallback=ROWS.select(FIT))
    with refused(r"call it as `scorer\(score, key\)`"):
        keyed(0.5)
    with refused("each a number"):
        keyed(0.5, "1")
    with refused("give a number"):
        keyed("0.5", 1)
    with refused("mapping from fold"):
        va.scorer(ROWS.group_by("fold").agg(FIT))(0.5)
    with refused("one for each of the classes"):
        va.scorer(PETS.select(va.fit_multiclass(CLASSES, "pet")))([0.5, 0.5])
    with refused("give the DataFrame"):
        va.scorer(FIT)


def test_each_score_has_its_own_width():
    pets = PETS.cast({"cat": pl.Float32})
    calibrator = pets.select(va.fit_multiclass(CLASSES, "pet"))
    scorer, (cat, *others) = va.scorer(calibrator), pets[CLASSES].row(0)
    assert scorer([np.float32(cat), *others]) == result(pets, va.predict(CLASSES, calibrator)).row(
        0
    )
    with refused("fit on Float32"):
        scorer([cat, *map(np.float32, others)])
