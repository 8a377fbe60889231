"""Refuses a backtest in which labels arrive sooner for some outcomes than for others.

Each labelled row belongs to some periods' histories, and is missing from those that began before
its label arrived. Among rows of one segment with about the same score and time, what is missing
must not go with the label. That covariance is tested as if the labels were shuffled among those
rows.
"""

import polars as pl

# As in the check of direction, chance goes this many standard errors less than once in a million.
_BEYOND_DOUBT = 4.8
_LEAST_BIAS = 0.05
_SCORE_BINS, _TIME_BINS = 10, 20


def check(
    rows: pl.DataFrame,
    keys: list[str],
    histories: list[slice],
    deadlines: pl.Series,
    sizes: pl.Series,
    has_amounts: bool,
) -> None:
    """Check `rows` in order of time, given each period's history, start and number of rows."""
    labelled = _presence(rows, histories, deadlines, sizes).drop_nulls(["score", "label"])
    labelled = labelled.filter(pl.col("due") > 0)
    if not labelled["missed"].sum():
        return
    found = _biases(labelled, keys, has_amounts)
    found = found.filter(pl.col("errors").abs() > _BEYOND_DOUBT, pl.col("bias").abs() > _LEAST_BIAS)
    if found.is_empty():
        return
    label, bias = found.top_k(1, by=pl.col("bias").abs()).select("class", "bias").row(0)
    wait = pl.col("known").dt.replace_time_zone(None) - pl.col("time").dt.replace_time_zone(None)
    days = labelled.select(-(-wait.dt.total_seconds().quantile(0.99) // 86_400)).item() or 1
    excess = f"{abs(bias):.0%} too {'much' if bias > 0 else 'little'}"
    raise pl.exceptions.ComputeError(
        f"how long a label takes to arrive depends on that label, so the fits would see {excess} "
        f"of {'the outcome' if has_amounts else f'the label {label!r}'}; pass a `delay` after "
        f'which every label is known, such as `delay="{max(days, 1):.0f}d"`'
    )


def _presence(
    rows: pl.DataFrame, histories: list[slice], deadlines: pl.Series, sizes: pl.Series
) -> pl.DataFrame:
    """Count the histories in which each row is `due`, and those from which it is `missed`.

    `due_weight` and `missed_weight` count each history by what one of its rows does to the total
    of the results.
    """
    firsts, ends = (
        pl.Series([getattr(history, end) for history in histories], dtype=pl.Int64).cum_max()
        for end in ("start", "stop")
    )
    position = pl.int_range(rows.height, eager=True)
    enters, leaves = (edges.search_sorted(position, side="right") for edges in (ends, firsts))
    # Both become times of one unit and zone.
    times = pl.concat(
        [deadlines.cum_max().to_frame("known"), rows.select("known")], how="vertical_relaxed"
    )["known"]
    known = times[len(deadlines) :]
    arrives = times[: len(deadlines)].search_sorted(known, side="right")
    spans = pl.DataFrame({"enters": enters, "leaves": leaves, "arrives": arrives}).cast(pl.Int64)
    spans = spans.with_columns(leaves=pl.max_horizontal("enters", "leaves")).with_columns(
        arrives=pl.when(known.is_null())
        .then("leaves")
        .otherwise(pl.col("arrives").clip("enters", "leaves"))
    )

    has_label = rows["label"].is_not_null()
    joined, left = (
        spans[edge]
        .filter(has_label)
        .sort()
        .search_sorted(pl.int_range(len(sizes), eager=True), side="right")
        for edge in ("arrives", "leaves")
    )
    seen = (joined - left).cast(pl.Float64)
    influence = (sizes / seen).set(seen == 0, 0.0)
    before = pl.concat([pl.Series([0.0]), influence.cum_sum()])
    at = {edge: before.gather(spans[edge]) for edge in spans.columns}
    return rows.with_columns(
        due=spans["leaves"] - spans["enters"],
        missed=spans["arrives"] - spans["enters"],
        missed_weight=at["arrives"] - at["enters"],
        due_weight=at["leaves"] - at["enters"],
    )


def _biases(rows: pl.DataFrame, keys: list[str], has_amounts: bool) -> pl.DataFrame:
    """Give each class's relative `bias` and its standard `errors`. Amounts are one class."""

    def bins(column: pl.Expr, count: int) -> pl.Expr:
        return (column.rank("min").cast(pl.Int64) - 1) * count // pl.len()

    score, label, mass, value = pl.col("score"), pl.col("label"), pl.col("mass"), pl.col("value")
    strata = [bins(pl.col("time"), _TIME_BINS).alias("time"), *map(pl.col, keys)]
    if (dtype := rows.schema["score"]).is_nested():
        scores = (
            pl.concat_list(score.struct.unnest())
            if dtype == pl.Struct
            else score.cast(pl.List(pl.Float64))
        )
        strata.append(scores.list.arg_max().alias("favourite"))
        score = scores.list.max()
    amount = label.cast(pl.Float64) - label.cast(pl.Float64).min()
    rows = rows.select(
        "missed",
        "missed_weight",
        "due_weight",
        (pl.lit(0) if has_amounts else label).alias("class"),
        value=amount if has_amounts else 1.0,
        mass=pl.col("count").cast(pl.Float64) if "count" in rows.columns else 1.0,
        stratum=pl.struct(*strata, bins(score, _SCORE_BINS).alias("score")).rank("dense"),
    ).filter(mass > 0)

    def total(column: pl.Expr) -> pl.Expr:
        return (mass * column).sum()

    size = mass.sum().over("stratum")
    rows = rows.with_columns(
        pl.col(name) - total(pl.col(name)).over("stratum") / size
        for name in ("missed", "missed_weight")
    )
    rows = rows.with_columns(
        size=size, spread=total(pl.col("missed") ** 2).over("stratum") / (size - 1).clip(1)
    )
    cells = rows.group_by("class", "stratum").agg(
        moment=total(value * pl.col("missed")),
        variance=pl.first("spread") * (total(value**2) - total(value) ** 2 / pl.first("size")),
        lost=total(value * pl.col("missed_weight")),
        due=total(value * pl.col("due_weight")),
    )
    return cells.group_by("class").agg(
        errors=(pl.sum("moment") / pl.sum("variance").sqrt()).fill_nan(0),
        bias=(-pl.sum("lost") / pl.sum("due")).fill_nan(0),
    )
