import runpy
from pathlib import Path

import polars as pl
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")


def test_demo_lowers_the_log_loss():
    names = run("demo")
    assert names["after"] < names["before"] / 2


def test_multiclass_lowers_the_log_loss(capsys):
    run("multiclass")
    before, *after = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines()[1:])
    assert max(after) < before


def test_regression_mends_the_weak_model():
    weak = run("regression")["summary"].row(0, named=True)
    assert weak["after"] == pytest.approx(56, abs=3)
    assert weak["before"] > 65


def test_the_pipeline_equals_the_estimator():
    assert run("notebook_to_pipeline")["same"]


def test_weekly_fits_suit_the_flights_best(tmp_path):
    run("flights")["main"](tmp_path)
    assert pl.read_csv(tmp_path / "report.csv").sort("log_loss")["model"][0] == "weekly"
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".png", ".sql"}


def test_calibrating_by_carrier_mends_the_carriers_totals():
    totals = run("segments")["totals"]
    errors = totals.select((pl.col("pooled", "by_carrier") - pl.col("observed")).abs().sum())
    assert errors["by_carrier"].item() < errors["pooled"].item() / 4


def test_calibration_mends_the_insurance_total(tmp_path):
    run("insurance")["main"](tmp_path)
    raw, calibrated = pl.read_csv(tmp_path / "report.csv").rows(named=True)
    # Costs rise from year to year, so a backtest stays a little behind them.
    assert raw["p_value"] < 1e-9 < 0.01 < calibrated["p_value"]
    assert calibrated["expected"] == pytest.approx(calibrated["observed"], rel=0.1)
    assert calibrated["poisson_deviance"] < raw["poisson_deviance"]
    assert calibrated["top_expected"] == pytest.approx(calibrated["top_observed"], rel=0.5)
