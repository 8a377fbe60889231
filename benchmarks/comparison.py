"""Writes `docs/comparison.md` and its chart: which calibration helps, on real data."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polars_vennabers as va
from polars_vennabers import plot
from polars_vennabers.sklearn import VennAbersClassifier

DOCS = Path(__file__).parents[1] / "docs"
SPLITS = 20
MODELS = {
    "naive Bayes": GaussianNB(),
    "random forest": RandomForestClassifier(50, random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
}
FITS = {"Platt": va.fit_platt, "isotonic": va.fit_isotonic, "inductive": va.fit}
METHODS = ["raw", *FITS, "cross"]


def problems() -> dict[str, tuple[np.ndarray, np.ndarray, list[int]]]:
    """Give each problem's features, labels and calibration sizes."""
    cancer, benign = datasets.load_breast_cancer(return_X_y=True)
    pixels, digit = datasets.load_digits(return_X_y=True)
    patients, progression = datasets.load_diabetes(return_X_y=True)
    return {
        "breast cancer": (cancer, benign, [40, 160]),
        "diabetes": (patients, progression > np.median(progression), [40, 160]),
        "digits": (pixels, digit % 2, [100, 600]),
    }


def predictions(
    X: np.ndarray, y: np.ndarray, model: BaseEstimator, size: int, seed: int
) -> pl.DataFrame:
    """Give each method's probabilities for the test rows of one split."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    X_train, X_held, y_train, y_held = train_test_split(
        X, y, test_size=size, stratify=y, random_state=seed
    )
    inductive = clone(model).fit(X_train, y_train)
    held_out = pl.DataFrame({"score": inductive.predict_proba(X_held)[:, 1], "label": y_held})
    scores = pl.Series(inductive.predict_proba(X_test)[:, 1])
    calibrated = {
        name: va.predict(scores, held_out.select(fit("score", "label"))).struct["probability"]
        for name, fit in FITS.items()
    }
    return pl.select(
        label=y_test,
        raw=clone(model).fit(X, y).predict_proba(X_test)[:, 1],
        **calibrated,
        cross=VennAbersClassifier(model, random_state=seed).fit(X, y).predict_proba(X_test)[:, 1],
    )


def markdown(table: pl.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.width, *table.rows()]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def summary(rows: pl.DataFrame, name: str, score: pl.Expr) -> str:
    """Tabulate the mean score, and say where cross Venn-Abers is not the best."""
    table = rows.group_by("data", "model", "size", maintain_order=True).agg(score)
    best = pl.min_horizontal(METHODS)
    winner = pl.coalesce(pl.when(pl.col(method) == best).then(pl.lit(method)) for method in METHODS)
    losses = table.with_columns(winner=winner).filter(
        ~pl.col("winner").is_in(["cross", "inductive"])
    )
    listed = [
        f"- {d}, {m}, size {s}: {w}"
        for d, m, s, w in losses["data", "model", "size", "winner"].rows()
    ]
    worse = {
        method: table.select((pl.col("inductive") > pl.col(method)).sum()).item()
        for method in ("raw", "Platt", "isotonic")
    }

    def cell(method: str) -> pl.Expr:
        text = pl.col(method).map_elements("{:.3f}".format, pl.String)
        return (
            pl.when(pl.col(method) == best).then("**" + text + "**").otherwise(text).alias(method)
        )

    return (
        f"## {name}\n\n{markdown(table.with_columns(map(cell, METHODS)))}\n\n"
        f"Of these {table.height} settings, inductive Venn-Abers is worse than the raw model in "
        f"{worse['raw']}, than Platt in {worse['Platt']} and than isotonic in {worse['isotonic']}. "
        f"Neither form of Venn-Abers wins in {len(listed)}, where the best is:\n\n"
        + "\n".join(listed)
    )


def validity(repetitions: int = 200_000, size: int = 20) -> str:
    """Tabulate the selected bound against the event rate, for a model that is badly wrong."""
    rng = np.random.default_rng(0)
    score = rng.random(repetitions * (size + 1))
    rows = pl.DataFrame({"score": score, "label": rng.random(len(score)) < score**3})
    repetition, is_new = (
        pl.int_range(pl.len()) // (size + 1),
        pl.int_range(pl.len()) % (size + 1) == 0,
    )
    rows = rows.with_columns(repetition=repetition, new=is_new)
    calibrators = rows.filter(~pl.col("new")).group_by("repetition").agg(va.fit("score", "label"))
    new = (
        rows.filter("new")
        .with_columns(p=va.predict("score", calibrators, by="repetition"))
        .unnest("p")
    )
    selected = pl.when("label").then("upper").otherwise("lower")
    table = new.select(va.reliability(selected, "label", bins=5)).item().struct.unnest()
    table.columns = ["mean selected bound", "event rate", "rows"]
    return (
        "## The selected bound is calibrated\n\n"
        f"Each of {repetitions:,} runs draws {size} calibration rows and one new row, with "
        "uniform scores and an event rate of score³. The new row's label selects `upper` if it is "
        "the event, and `lower` if not. In five equal bins, that bound matches the event rate:\n\n"
        + markdown(table.with_columns(pl.col(pl.Float64).round(3)))
    )


def main() -> None:
    rows = pl.concat(
        predictions(X, y.astype(int), MODELS[model], size, seed).with_columns(
            data=pl.lit(data), model=pl.lit(model), size=size
        )
        for data, (X, y, sizes) in problems().items()
        for model, size, seed in product(MODELS, sizes, range(SPLITS))
    )
    shown = rows.filter(data="digits", model="random forest", size=600)
    models = {"Random forest": "raw", "Inductive Venn-Abers": "inductive"}
    chart = plot.reliability(shown, models, "label", bands=None)
    chart.save(DOCS / "reliability.png", scale_factor=1.5)

    introduction = f"""# Does it help?

`python benchmarks/comparison.py` writes this page. The data sets ship with scikit-learn: breast
cancer (569 rows), diabetes (442 rows; progression above the median) and digits (1,797 rows; odd
or even). Each figure is the mean over {SPLITS} random splits with 30% of the rows for testing.
Lower is better, and the best is bold. The splits share rows, so take small differences as ties.

Platt, isotonic and inductive Venn-Abers give up *size* training rows for calibration. The raw
model and five-fold cross Venn-Abers use all training rows, so *size* does not affect them. Cross
Venn-Abers also gains from averaging five models. All methods calibrate `predict_proba`.

Venn-Abers is no free gain. It pulls probabilities towards one half, the more so the fewer rows it
has, which costs a model that was already calibrated or is nearly always right. What it reliably
prevents is the infinite log loss of a wrong probability of 0 or 1."""
    every = pl.col(METHODS)
    sections = [
        introduction,
        summary(rows, "Log loss", va.log_loss(every, "label")),
        summary(rows, "Brier score", va.brier_score(every, "label")),
        validity(),
    ]
    (DOCS / "comparison.md").write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main()
