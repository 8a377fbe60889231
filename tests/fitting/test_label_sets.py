import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CLASSES, ENGINES, draw_pets, left_out, refused, result

import polars_vennabers as va

FIT = va.fit_label_set(CLASSES, "pet").alias("calibrator")
ROWS = draw_pets(900)


def sets(rows, calibrator, scores=CLASSES, **options):
    return result(rows, va.predict(scores, calibrator, **options))["labels"].to_list()


def test_the_sets_equal_their_definition():
    rows = ROWS.with_columns(pl.col(CLASSES).round(2) * pl.Series([1.0, 1, 0.3] * 300))
    true_score = pl.coalesce(pl.when(pet=pl.lit(pet)).then(pet) for pet in CLASSES)

    def cut(rows, share):
        return rows.select(true_score).to_series().sort()[int(share * (len(rows) + 1) + 1e-9) - 1]

    cuts = {pet: min(cut(rows, 0.1), cut(rows.filter(pet=pet), 0.2)) for pet in CLASSES}
    expected = []
    for row in rows.iter_rows(named=True):
        top, *others = sorted(CLASSES, key=lambda pet: -row[pet])
        expected.append([top, *(pet for pet in others if row[pet] >= cuts[pet])])
    assert sets(rows, rows.select(FIT)) == expected


@given(
    st.lists(
        st.tuples(*[st.integers(-5, -1)] * 3, st.sampled_from(CLASSES)), min_size=10, max_size=60
    ),
    st.sampled_from([0.3, 0.7, 0.9]),
    st.sampled_from([None, 0, 0.5, 0.9]),
    st.booleans(),
)
def test_at_most_the_promised_share_of_any_rows_is_missed(cells, coverage, of_class, logits):
    rows = pl.DataFrame(cells, [*CLASSES, "y"], orient="row").select("y", score=pl.struct(CLASSES))
    options = {"coverage": coverage, "class_coverage": of_class, "logits": logits}
    found = left_out(rows, va.fit_label_set("score", "y", **options))
    missed = found.select(
        "y", missed=~pl.col("labels").cast(pl.List(pl.String)).list.contains(pl.col("y"))
    )
    assert missed["missed"].mean() <= 1 - coverage + 1e-9
    by_class = missed.group_by("y").agg(pl.mean("missed"), pl.len())
    share = 2 * (1 - coverage) if of_class is None else 1 - of_class
    enough = by_class.filter(share * pl.col("len") + 1e-9 >= 1)
    assert (enough["missed"] <= share + 1e-9).all()


def test_sets_grow_with_the_coverage_of_each_class():
    rows = ROWS.with_columns(pl.col("bird") / 10)
    fits = (va.fit_label_set(CLASSES, "pet", class_coverage=share) for share in (0, 0.8, 0.9))
    least, default, most = (sum(map(len, sets(rows, rows.select(fit)))) for fit in fits)
    assert least < default == sum(map(len, sets(rows, rows.select(FIT)))) < most
    with refused("`class_coverage` is 1"):
        va.fit_label_set(CLASSES, "pet", class_coverage=1)
    with refused("`fallback` has `coverage=0.5`"):
        sets(
            rows,
            rows.select(FIT),
            fallback=rows.select(va.fit_label_set(CLASSES, "pet", coverage=0.5)),
        )


def test_a_label_that_the_model_lacks_is_a_miss():
    rows = ROWS[:4].with_columns(p=va.predict(CLASSES, ROWS.select(FIT)))
    first = pl.col("p").struct["labels"].list.first().cast(pl.String)
    rows = rows.with_columns(pet=pl.when(pl.int_range(4) > 0).then(first).otherwise(pl.lit("eel")))
    assert rows.select(va.coverage("p", "pet")).item()["covered"] == 0.75
    with refused("none of the classes"):
        rows.select(va.coverage("p", pl.col("pet").str.to_uppercase()))


@pytest.mark.parametrize("size", [9, 100])
def test_new_labels_are_covered(size):
    run = (pl.int_range(pl.len()) % 2000).alias("run")
    seen, new = (draw_pets(2000 * size, seed).with_columns(run) for seed in (0, 1))
    labels = va.predict(CLASSES, seen.group_by("run").agg(FIT), by="run")
    found = new.select(va.coverage(labels, "pet")).item()
    assert 0.893 < found["covered"] < 0.95
    assert 1 < found["size"] < 2.5


def test_order_and_counts_change_no_byte():
    repeated = ROWS[np.repeat(np.arange(900), ROWS["key"])].sort("cat")
    counted = ROWS.select(va.fit_label_set(CLASSES, "pet", count="key"))
    assert repeated.select(FIT).item() == counted.item()


def test_logits_give_the_sets_of_their_softmax():
    logits = ROWS.with_columns(pl.col(CLASSES).log() + 100 * pl.col("key"))
    calibrator = logits.select(va.fit_label_set(CLASSES, "pet", logits=True))
    assert sets(logits, calibrator) == sets(ROWS, ROWS.select(FIT))


@pytest.mark.parametrize("engine", ENGINES)
def test_many_rows_with_keys_nulls_and_a_fallback_in_another_order(engine):
    by_key = ROWS.filter(pl.col("key") > 0).group_by("key").agg(FIT)
    options = {"by": "key", "fallback": ROWS.select(va.fit_label_set(CLASSES[::-1], "pet"))}
    few = ROWS[:300].with_columns(cat=pl.Series([None, np.nan, *ROWS["cat"][2:300]]))
    scorer = pickle.loads(pickle.dumps(va.scorer(by_key, **options)))
    expected = [scorer(row[:3], row[-1]) for row in few.rows()]
    assert expected[:2] == [None, (None,)]
    found = result(pl.concat([few] * 1000), va.predict(CLASSES, by_key, **options), engine)[
        "labels"
    ]
    assert found.dtype == pl.List(pl.Enum(CLASSES))
    assert found.to_list() == [row and row.labels for row in expected] * 1000
    unseen = ROWS.filter(key=0)
    assert sets(unseen, by_key, **options) == sets(unseen, ROWS.select(FIT))


def test_more_classes_than_a_byte_holds():
    classes = [str(at) for at in range(300)]
    rows = pl.DataFrame({"p": np.eye(300), "y": range(300)})
    calibrator = rows.select(va.fit_label_set("p", "y", classes=classes))
    assert sets(rows, calibrator, "p") == [[name] for name in classes]
    assert result(rows, va.coverage(va.predict("p", calibrator), "y")).row(0) == (300, 1, 1, None)


def test_coverage_takes_the_sets_as_a_plain_column():
    rows = ROWS.with_columns(p=va.predict(CLASSES, FIT)).with_columns(pl.col("p").struct.unnest())
    assert (
        rows.select(va.coverage("labels", "pet")).item()
        == rows.select(va.coverage("p", "pet")).item()
    )


def test_mistakes_are_named():
    rows = ROWS.with_columns(p=va.predict(CLASSES, FIT))
    with refused("label set"):
        va.to_sql(rows.select(FIT), "new", "score")
    with refused("label set.*folds"):
        va.scorer(rows.group_by(fold="key").agg(FIT))
    with refused("none of the classes"):
        rows.select(va.coverage("p", pl.col("pet").str.to_uppercase()))
    with refused("`coverage`"):
        rows.select(va.log_loss("p", "pet"))
