"""Linear least squares."""

import math
from typing import Any

import numpy as np
from scipy import special

from fastmlsp._checks import Floats, as_numbers, check_flag, check_real
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers.least_squares import LinearFit
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.fading import check_halflife
from fastmlsp._summaries.moments import adopted
from fastmlsp._summaries.normal_equations import NormalEquations
from fastmlsp._summaries.targets import Targets
from fastmlsp.regression._base import Regressor, targets_of


class LeastSquares(Regressor[NormalEquations, LinearFit]):
    """Minimise Σ w (y - xᵀβ - b)² + α |β|² in one pass, as accurately as by QR.

    Collinear columns give the solution of least norm. Results have a first axis over the targets
    if `y` has two dimensions. `fit` also takes a `Moments`, with `y` as column names or positions.

    Parameters
    ----------
    alpha : float or list of floats
        The ridge penalty. Of a list, generalised cross-validation picks one, with no second pass.
    fit_intercept : bool
        Without an intercept b is zero, and `r2_` is taken about zero.
    halflife : float, optional
        A row's weight halves for each so many later rows. `a.merge(b)` takes b's rows as the later.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = NormalEquations
    _summary_settings = ("halflife",)
    _buffers_rows = True

    def __init__(
        self,
        alpha: Any = 0.0,
        fit_intercept: bool = True,
        halflife: float | None = None,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.halflife = halflife
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def coef_(self) -> Floats:
        """Of shape (n_features,) or (n_targets, n_features)."""
        solution = self._model().solution
        return self._shaped(solution.in_data_units(solution.slopes)).T

    @property
    def intercept_(self) -> Any:
        return self._shaped(self._model().solution.intercepts.copy())

    @property
    def coef_stderr_(self) -> Floats:
        """The standard errors of `coef_`; NaN if no degree of freedom is left."""
        return self._shaped(self._model().slope_errors).T

    @property
    def intercept_stderr_(self) -> Any:
        return self._shaped(self._model().intercept_errors)

    @property
    def residual_std_(self) -> Any:
        """The estimate of the noise, corrected for the degrees of freedom."""
        return self._shaped(self._model().residual_std)

    @property
    def r2_(self) -> Any:
        """The explained share of the squares of the fitted rows."""
        return self._shaped(self._model().r2)

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        return self._model().unpenalised.rank

    @property
    def alpha_(self) -> float:
        """The penalty in use."""
        return self._model().alpha

    @property
    def n_effective_(self) -> float:
        """The sum of counts, or Kish's effective sample size for relative or fading weights."""
        return self._state().summary.effective(self._state().n_effective)

    @over_chunks
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictions, of shape (n_samples,) or (n_samples, n_targets).

        With `return_std`, return also the standard deviation of a new y about each: the noise and
        the doubt in the fit together.
        """
        model, rows = self._model(), self._rows(X)
        values = self._shaped(self._mapped(model.solution.predictor, rows))
        if not return_std:
            return values
        with np.errstate(invalid="ignore"):
            return values, self._shaped(model.prediction_std(rows)) + 0 * values

    @over_chunks
    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the ends of the interval that holds a new y with probability `level`."""
        tail = (1 - check_real(level, "level", 0, 1)) / 2
        values, deviations = self.predict(X, return_std=True)
        margin = -special.stdtrit(self._model().freedom, tail) * deviations
        return values - margin, values + margin

    def normal_equations(self) -> tuple[Floats, Floats]:
        """Return XᵀWX and XᵀWy, about zero and with no column of ones, rounded to float64."""
        table, end = self._state().summary.table, self.n_features_in_ + 1
        self._model()
        assert table is not None
        entries, units = table.uncentred()
        products = entries[0, 1:end] * units[0] * units[1:end, None] * units
        return products[:, 1:end].copy(), self._shaped(products[:, end:].copy())

    def summary(self) -> str:
        """Return a table of the coefficients with their standard errors, t and p."""
        model, fitted = self._model(), self._state()
        columns, targets = fitted.columns, fitted.summary.targets
        names = ["intercept", *(columns.names or (f"x{k}" for k in range(columns.count)))]
        slopes = model.solution.in_data_units(model.solution.slopes)
        values = np.vstack([model.solution.intercepts, slopes])
        errors = np.vstack([model.intercept_errors, model.slope_errors])
        with np.errstate(divide="ignore", invalid="ignore"):
            t = values / errors
        p, width = 2 * special.stdtr(model.freedom, -np.abs(t)), max(map(len, names))
        lines = [
            f"Least squares on {self.n_samples_seen_:,} rows: rank {self.rank_} of {columns.count}, "
            f"{model.freedom:,.10g} degrees of freedom"
            + f", alpha {model.alpha:g}"
            * bool(model.alpha)
        ]
        for k in range(targets.width):
            name = targets.names[k] if targets.names else f"y{k}" if targets.shape else "y"
            lines += [
                "",
                f"{name}: R² {model.r2[k]:.6f}, residual std {model.residual_std[k]:.6g}",
                f"{'':{width}} {'estimate':>13} {'std error':>13} {'t':>10} {'p':>10}",
            ]
            lines += [
                f"{names[j]:{width}} {values[j, k]:13.6g} {errors[j, k]:13.6g} "
                f"{t[j, k]:10.3g} {p[j, k]:10.3g}"
                for j in range(not fitted.settings.fit_intercept, len(names))
            ]
        return "\n".join(lines)

    def _shaped(self, values: Floats) -> Any:
        return self._state().summary.targets.shaped(values)

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        alphas = as_numbers(settings.alpha, "alpha")
        if alphas.ndim > 1 or not alphas.size or not 0 <= alphas.min() <= alphas.max() < math.inf:
            raise ValueError(
                f"alpha must be a number that is not negative, or a list of such; got {settings.alpha!r}."
            )
        check_flag(settings.fit_intercept, "fit_intercept")
        check_halflife(settings.halflife)

    def _summarise(self, chunk: Chunk, settings: Settings) -> NormalEquations:
        y, targets = targets_of(chunk)
        return NormalEquations.of(chunk.rows, y, chunk.weights, targets, settings.halflife)

    def _from_estimator(
        self, given: Fitted[Any, Any], y: Any, settings: Settings
    ) -> tuple[NormalEquations, Columns]:
        moments, columns = adopted(given.summary, labelled=False), given.columns
        if y is None:
            raise ValueError(
                "y must name the target columns of the Moments, or give their positions."
            )
        if settings.halflife not in (None, moments.halflife):
            raise ValueError(
                f"halflife is {settings.halflife}, but the Moments have {moments.halflife}."
            )
        settings.halflife, chosen = moments.halflife, columns.indices(y, "y")
        if not (features := [k for k in range(columns.count) if k not in chosen]):
            raise ValueError("y takes every column of the Moments, which leaves none for X.")
        targets = Targets(np.shape(y), columns.subset(chosen).names)
        summary = NormalEquations.from_moments(moments.selected(features + chosen), targets)
        return summary, columns.subset(features)

    def _solve(self, fitted: Fitted[NormalEquations, LinearFit]) -> LinearFit:
        return LinearFit(fitted.summary, fitted.n_effective, fitted.settings)
