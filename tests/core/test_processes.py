"""Ctrl-C and forks, each in a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")

START = """
import os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
import polars as pl, polars_vennabers as va
rows = pl.select(p=pl.linear_space(0, 1, 200_000), y=pl.int_range(200_000) % 2)
def work(resamples=10**5):  # Left alone, it takes many minutes.
    return rows.select(va.corp("p", "y", bands="consistency", resamples=resamples))
def press(after=0.5):
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()
"""


def run(script):
    """Gives the exit status, and the output in lower case."""
    command = [sys.executable, "-c", START + textwrap.dedent(script)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as child:
        try:
            output = child.communicate(timeout=90)[0]
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            raise
    return child.returncode, output.lower()


def test_ctrl_c_stops_each_cell_of_a_notebook_and_no_later_call():
    script = """
        for cell in range(2):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                try:
                    press(), work()
                finally:
                    time.sleep(0.1)
            except KeyboardInterrupt:
                print("stopped", work(3).height)
    """
    assert run(script) == (0, "stopped 1\n" * 2)


def test_ctrl_c_stops_a_script():
    assert "interrupt" in run("press(), work()")[1]


def test_a_call_that_starts_after_ctrl_c_is_not_stopped():
    script = """
        scorer = va.scorer(rows.select(va.fit("p", "y")))
        signal.signal(signal.SIGINT, lambda *_: None)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
        if os.fork() == 0:
            os.kill(os.getpid(), signal.SIGINT)
            os._exit(scorer(0.5).lower <= 0)
        os._exit(os.wait()[1] != 0)
    """
    assert run(script)[0] == 0


def test_an_ignored_ctrl_c_stays_ignored():
    script = """
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for tick in range(30):
            press(tick / 100)
        print(work(100).height)
    """
    assert run(script) == (0, "1\n")


def test_work_finishes_if_the_program_handles_ctrl_c_itself():
    script = """
        pressed = []
        signal.signal(signal.SIGINT, lambda *_: pressed.append(1))
        for tick in range(30):
            press(tick / 100)
        print(work(100).height, bool(pressed))
    """
    assert run(script) == (0, "1 true\n")


def test_a_backtest_needs_no_time_zone_database_in_python():
    script = """
        import sys, zoneinfo
        zoneinfo.reset_tzpath([])
        sys.modules["tzdata"] = None
        time = pl.int_range(pl.len()).cast(pl.Datetime("ms", "Europe/Paris"))
        options = {"time": time, "known": time, "every": "1m", "window": "1d"}
        print(va.backtest(rows, "p", "y", **options).collect()["lower"].count())
    """
    assert run(script) == (0, "140000\n")


def test_a_fatal_ctrl_c_stays_fatal():
    script = "signal.signal(signal.SIGINT, signal.SIG_DFL), press(), work()"
    assert run(script)[0] == -signal.SIGINT


def test_estimators_work_in_forked_workers():
    script = """
        import joblib, numpy as np
        from sklearn import datasets, linear_model, model_selection, naive_bayes
        from polars_vennabers.sklearn import VennAbersClassifier, VennAbersRegressor
        x, y = datasets.make_classification(3000, n_informative=4, n_classes=3, random_state=0)
        bayes, weights = naive_bayes.GaussianNB(), {"sample_weight": 1 + y}
        for model, target in [
            (VennAbersClassifier(bayes), y),
            (VennAbersClassifier(bayes, method="ovr", calibration_size=0.3), y.astype(str)),
            (VennAbersClassifier(bayes), y > 0),
            (VennAbersRegressor(linear_model.Ridge()), y + x[:, 0]),
        ]:
            def scores(jobs):
                options = {"cv": 2, "n_jobs": jobs, "params": weights, "error_score": "raise"}
                return model_selection.cross_val_score(model, x, target, **options)
            expected = scores(None)
            with joblib.parallel_config("multiprocessing"):
                np.testing.assert_allclose(scores(2), expected)
    """
    status, output = run(script)
    assert status == 0, output
