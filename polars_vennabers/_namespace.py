"""The public functions again, as methods of `Expr.venn_abers`."""

from collections.abc import Sequence

import polars as pl

from polars_vennabers import _diagnostics, _fit, _predict
from polars_vennabers._typing import Band, Calibrators, Column, Keys, Label, Loss, Merge, Method


@pl.api.register_expr_namespace("venn_abers")
class VennAbersNamespace:
    """`expr.venn_abers.f(...)` is `polars_vennabers.f(expr, ...)`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def fit(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        min_samples: int = 1,
    ) -> pl.Expr:
        """See `polars_vennabers.fit`."""
        return _fit.fit(self._expr, label, event=event, weight=weight, min_samples=min_samples)

    def fit_multiclass(
        self,
        label: Column,
        *,
        method: Method = "ovo",
        classes: Sequence[Label] | None = None,
        weight: Column | None = None,
        min_samples: int = 1,
    ) -> pl.Expr:
        """See `polars_vennabers.fit_multiclass`."""
        return _fit.fit_multiclass(
            self._expr,
            label,
            method=method,
            classes=classes,
            weight=weight,
            min_samples=min_samples,
        )

    def fit_regression(
        self,
        outcome: Column,
        *,
        m: int | None = None,
        epsilon: float | None = None,
        bounds: tuple[float, float] | None = None,
        min_samples: int = 1,
    ) -> pl.Expr:
        """See `polars_vennabers.fit_regression`."""
        return _fit.fit_regression(
            self._expr, outcome, m=m, epsilon=epsilon, bounds=bounds, min_samples=min_samples
        )

    def fit_isotonic(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        min_samples: int = 1,
    ) -> pl.Expr:
        """See `polars_vennabers.fit_isotonic`."""
        return _fit.fit_isotonic(
            self._expr, label, event=event, weight=weight, min_samples=min_samples
        )

    def fit_platt(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        min_samples: int = 1,
    ) -> pl.Expr:
        """See `polars_vennabers.fit_platt`."""
        return _fit.fit_platt(
            self._expr, label, event=event, weight=weight, min_samples=min_samples
        )

    def predict(
        self,
        calibrator: Calibrators,
        *,
        by: Keys | None = None,
        fallback: Calibrators | None = None,
        classes: Sequence[Label] | None = None,
        loss: Loss | None = None,
        merge: Merge | None = None,
        details: bool = False,
    ) -> pl.Expr:
        """See `polars_vennabers.predict`."""
        return _predict.predict(
            self._expr,
            calibrator,
            by=by,
            fallback=fallback,
            classes=classes,
            loss=loss,
            merge=merge,
            details=details,
        )

    def predict_cross(
        self,
        calibrators: Calibrators,
        *,
        fold: str = "fold",
        by: Keys | None = None,
        fallback: Calibrators | None = None,
        classes: Sequence[Label] | None = None,
        loss: Loss | None = None,
        merge: Merge | None = None,
        details: bool = False,
    ) -> pl.Expr:
        """See `polars_vennabers.predict_cross`."""
        return _predict.predict_cross(
            self._expr,
            calibrators,
            fold=fold,
            by=by,
            fallback=fallback,
            classes=classes,
            loss=loss,
            merge=merge,
            details=details,
        )

    def steps(self) -> pl.Expr:
        """See `polars_vennabers.steps`."""
        return _predict.steps(self._expr)

    def most_likely(self) -> pl.Expr:
        """See `polars_vennabers.most_likely`."""
        return _predict.most_likely(self._expr)

    def brier_score(
        self, label: Column, *, event: Label | None = None, weight: Column | None = None
    ) -> pl.Expr:
        """See `polars_vennabers.brier_score`."""
        return _diagnostics.brier_score(self._expr, label, event=event, weight=weight)

    def log_loss(
        self, label: Column, *, event: Label | None = None, weight: Column | None = None
    ) -> pl.Expr:
        """See `polars_vennabers.log_loss`."""
        return _diagnostics.log_loss(self._expr, label, event=event, weight=weight)

    def calibration_error(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        bins: int = 10,
    ) -> pl.Expr:
        """See `polars_vennabers.calibration_error`."""
        return _diagnostics.calibration_error(
            self._expr, label, event=event, weight=weight, bins=bins
        )

    def reliability(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        bins: int = 10,
    ) -> pl.Expr:
        """See `polars_vennabers.reliability`."""
        return _diagnostics.reliability(self._expr, label, event=event, weight=weight, bins=bins)

    def corp(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        bands: Band | None = None,
        level: float = 0.9,
        resamples: int = 1000,
        seed: int = 0,
    ) -> pl.Expr:
        """See `polars_vennabers.corp`."""
        return _diagnostics.corp(
            self._expr,
            label,
            event=event,
            weight=weight,
            bands=bands,
            level=level,
            resamples=resamples,
            seed=seed,
        )

    def corp_decomposition(
        self,
        label: Column,
        *,
        event: Label | None = None,
        weight: Column | None = None,
        loss: Loss = "brier",
    ) -> pl.Expr:
        """See `polars_vennabers.corp_decomposition`."""
        return _diagnostics.corp_decomposition(
            self._expr, label, event=event, weight=weight, loss=loss
        )
