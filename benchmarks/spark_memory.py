"""Measures the peak memory of the Python worker that fits one key on Spark. It needs Java."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import header, peak_bytes, row
from pyspark.sql import SparkSession

from polars_vennabers import spark as vs

SIZES = [1_000_000, 5_000_000]


def worker_peak(rows: int, classes: int | None, weight: str | None) -> int:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {"spark.driver.memory": "8g", "spark.driver.host": "127.0.0.1"}
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    names = [str(at) for at in range(classes or 1)]
    scores = [f"rand({name}) as `{name}`" for name in names]
    frame = spark.range(rows).selectExpr(*scores, "exp(randn(100)) as weight")
    if classes:
        label = f"cast(floor(rand(101) * {classes}) as int) as y"
        vs.fit_multiclass(frame.selectExpr("*", label), names, "y", weight=weight)
    else:
        outcome = "`0` * exp(randn(101)) as y"
        vs.fit_regression(frame.selectExpr("*", outcome), "0", "y", weight=weight)
    commands = Path("/proc").glob("[0-9]*/cmdline")
    peak = max(peak_bytes(path.parent) for path in commands if "pyspark.daemon" in path.read_text())
    spark.stop()
    return peak


if __name__ == "__main__":
    header("Fit", *(f"{size:,} rows" for size in SIZES), "Bytes for each further row")
    for name, case in {
        "regression": (None, None),
        "regression with `weight`": (None, "weight"),
        "3 classes": (3, None),
        "10 classes": (10, None),
    }.items():
        peaks = []
        for size in SIZES:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peaks.append(process.submit(worker_peak, size, *case).result())
        growth = (peaks[1] - peaks[0]) / (SIZES[1] - SIZES[0])
        row(name, *(f"{peak / 1e6:,.0f} MB" for peak in peaks), f"{growth:.0f}")
