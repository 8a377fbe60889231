import os
import shutil
import sys

import pytest
from pyspark.sql import SparkSession

needs_java = pytest.mark.skipif(
    not (shutil.which("java") or os.environ.get("CI")), reason="Spark needs Java, which is missing"
)


def start_spark(mode):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    builder = SparkSession.builder.config(map=settings)
    start = builder.master if mode == "classic" else builder.remote
    return start("local[2]").getOrCreate()
