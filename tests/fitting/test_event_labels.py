"""An event that is misspelt must not pass as a non-event."""

import polars as pl
import pytest
from support import draw, refused

import polars_vennabers as va


@pytest.mark.parametrize("label", ["Yes", " yes", "yes\r", "YES\xa0"])
def test_an_event_that_is_the_only_label_misspelt(label):
    rows = draw(6).with_columns(label=pl.lit(label))
    for use in (va.fit, va.fit_platt, va.log_loss, va.reliability):
        with refused("case or spaces"):
            rows.select(use("score", "label", event="yes"))
    with refused("case or spaces"):
        va.fit_streaming(rows, "score", "label", event="yes")


def test_two_labels_may_differ_by_case():
    rows = pl.concat([draw(250_000).lazy().with_columns(label=pl.lit(name)) for name in "Aa"])
    assert va.fit_streaming(rows, "score", "label", event="a").item()["events"] == 250_000
    loss = rows.select(va.brier_score("score", "label", event="a")).collect(engine="streaming")
    assert loss.item() == pytest.approx(1 / 3, abs=0.01)
