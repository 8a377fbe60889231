import json
from pathlib import Path

import polars as pl
import pytest
from support import result

import polars_vennabers as va

FILES = sorted((Path(__file__).parents[1] / "data").glob("*.json"))
CASES = {case["id"]: case for path in FILES for case in json.loads(path.read_text())}
FITS = {"binary": va.fit, "multiclass": va.fit_multiclass, "regression": va.fit_regression}


@pytest.mark.parametrize("name", CASES)
def test_gives_the_known_values(name):
    case = CASES[name]
    named = {"classes": case["classes"]} if "classes" in case else {}

    def scores(values):
        return (
            pl.Series(values, dtype=pl.List(pl.Float64))
            if named
            else pl.Series(list(map(float, values)))
        )

    published = {"merge": "weighted"} if case["task"] == "regression" else {"loss": "log"}
    options = published | case["predict"] | named
    rows = pl.DataFrame({key: case[key] for key in ("label", "count", "fold") if key in case})
    rows = rows.with_columns(score=scores(case["score"]))
    fit = FITS[case["task"]]("score", "label", **case["fit"], **named)
    if "fold" in case:
        new = {fold: scores(values) for fold, values in case["new"].items()}
        predict = va.predict_cross(new, rows.group_by("fold").agg(fit), **options)
    else:
        predict = va.predict(scores(case["new"]), rows.select(fit), **options)

    found = result(pl.DataFrame(), predict)
    for field, values in case["expected"].items():
        for value, expected in zip(found[field], values, strict=True):
            assert expected is None or value == pytest.approx(expected, abs=case["tolerance"])
