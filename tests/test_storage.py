import io
import pickle
import struct
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import CLASSES, FIT, SIX, refused, result, table

import polars_vennabers as va

STORED = Path(__file__).parent / "data" / "format_1"
KINDS = {
    "binary": ("score", va.fit("score", "label")),
    "one_vs_one": (CLASSES, va.fit_multiclass(CLASSES, "pet")),
    "one_vs_rest": (CLASSES, va.fit_multiclass(CLASSES, "pet", method="ovr")),
    "regression": ("score", va.fit_regression("score", "outcome", m=2)),
    "isotonic": ("score", va.fit_isotonic("score", "label")),
    "platt": ("score", va.fit_platt("score", "label")),
}


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_still_opens(kind):
    rows, stored = (pl.read_parquet(STORED / f"{name}.parquet") for name in ("rows", kind))
    scores, fit = KINDS[kind]
    for calibrator in (stored, rows.select(fit)):
        found = result(rows, va.predict(scores, calibrator))
        assert_frame_equal(found, rows[kind].struct.unnest(), rel_tol=1e-12, abs_tol=0)
    assert_frame_equal(
        stored.unnest("calibrator").drop("payload"), result(rows, fit).drop("payload")
    )


@pytest.mark.parametrize("kind", KINDS)
def test_survives_parquet_ipc_and_pickle(kind):
    rows, (scores, fit) = pl.read_parquet(STORED / "rows.parquet"), KINDS[kind]
    fitted = (
        rows.group_by("key")
        .agg(calibrator=fit)
        .with_columns(pl.when(pl.col("key") > 0).then("calibrator"))
    )
    parquet = io.BytesIO()
    fitted.write_parquet(parquet)
    for copy in (
        pl.read_parquet(parquet.getvalue()),
        pl.read_ipc(fitted.write_ipc(None).getvalue()),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert_frame_equal(copy, fitted)
        assert_frame_equal(*(result(rows, va.predict(scores, c, by="key")) for c in (copy, fitted)))


def test_the_layout_is_as_documented():
    payload = SIX.select(FIT).item()["payload"]
    assert struct.unpack_from("<4sHBIB", payload) == (b"VNAB", 1, 1, 1, 64)
    (count,) = struct.unpack_from("<I", payload, 12)
    lower = table(SIX, va.steps(FIT)).unique("lower", keep="first", maintain_order=True)
    assert list(struct.iter_unpack("<dd", payload[16 : 16 + 16 * count])) == lower[:, :2].rows()


def with_payload(payload):
    return SIX.select(FIT.struct.with_fields(payload=pl.lit(payload)))


def test_damage_is_refused_even_after_the_intact_payload_was_cached():
    payload = SIX.select(FIT).item()["payload"]
    for intact in (SIX.select(FIT), FIT):
        SIX.select(va.predict("score", intact))
    for bad in (b"", payload[:-1], payload + b"\0", payload[:20] + b"\1" + payload[21:]):
        with pytest.raises(ValueError, match="damaged"):
            va.predict("score", with_payload(bad))
        for use in (va.predict("score", "calibrator"), va.steps("calibrator")):
            with refused("damaged"):
                SIX.join(with_payload(bad), how="cross").select(use)


def test_newer_formats_and_foreign_payloads_are_refused():
    payload = SIX.select(FIT).item()["payload"]
    with refused("format version 2.*upgrade"):
        va.predict("score", with_payload(payload[:4] + b"\2" + payload[5:]))
    with refused("kind or classes"):
        va.predict(
            "score", with_payload(SIX.select(va.fit_platt("score", "label")).item()["payload"])
        )
