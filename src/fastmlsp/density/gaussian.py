"""The maximum-likelihood Gaussian."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastmlsp._checks import Floats, as_numbers, by_label, check_choice, check_share
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.scatter import Groups
from fastmlsp._solvers.gaussians import Normal
from fastmlsp._solvers.rank import Directions
from fastmlsp._sources.chunks import Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp.density._base import shaped_like
from fastmlsp.density._parametric import Parametric


class Gaussian(Parametric[Normal]):
    """Gaussian density with the mean and covariance of greatest likelihood.

    Parameters
    ----------
    covariance_type : str
        "full", "diag" or "spherical". The last two keep O(n_features) numbers.
    shrinkage : float
        The share by which the covariance moves towards a sphere of its mean variance.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_settings = ("covariance_type",)
    _buffers_rows = True

    def __init__(
        self,
        covariance_type: str = "full",
        shrinkage: float = 0.0,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.covariance_type = covariance_type
        self.shrinkage = shrinkage
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def mean_(self) -> Floats:
        """Of shape (n_features,)."""
        return self._model().mean[0].copy()

    @property
    def covariance_(self) -> Floats:
        """Of shape (n_features, n_features), whatever the type."""
        covariance = self._model().covariance
        return covariance.copy() if covariance.ndim == 2 else np.diag(covariance)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        d = self.n_features_in_
        return (
            d
            + {"full": d * (d + 1) // 2, "diag": d, "spherical": 1}[
                self._state().settings.covariance_type
            ]
        )

    @over_chunks
    def mahalanobis(self, X: Any) -> Any:
        """Return each row's distance from the mean, in standard deviations; it is not squared."""
        return shaped_like(np.sqrt(np.abs(2 * self._model().half_squares(self._rows(X)))), X)

    def marginal(self, columns: Any) -> Self:
        """Return the fitted Gaussian of those columns, given by name or position."""
        model = self._model()
        return self._of_columns(
            self._state().columns.indices(columns), model.mean, model.covariance
        )

    def condition(self, columns: Any, values: Any) -> Self:
        """Return the Gaussian of the other columns, given that `columns` have `values`.

        Its mean is the least-squares prediction of them.
        """
        fitted, model = self._state(), self._model()
        given = fitted.columns.indices(columns)
        values = fitted.columns.subset(given).in_order(by_label(values), "values")
        known = as_numbers(values, "values").reshape(-1)
        if len(known) != len(given) or not np.isfinite(known).all():
            raise ValueError(f"values must be {len(given)} finite number(s), got {values!r}.")
        if not (rest := [k for k in range(fitted.columns.count) if k not in given]):
            raise ValueError("columns must leave at least one column to describe.")
        mean, covariance = model.mean, model.covariance
        if covariance.ndim == 2:
            whitener = Directions.of(
                covariance[np.ix_(given, given)], mean[0, given], 0.0
            ).whitener()
            links = covariance[:, given] @ whitener
            shift = links @ ((known - mean[0, given] - mean[1, given]) @ whitener)
            mean, covariance = (
                np.array(two_sum(mean[0], mean[1] + shift)),
                covariance - links @ links.T,
            )
        return self._of_columns(rest, mean, covariance)

    def _of_columns(self, places: list[int], mean: Floats, covariance: Floats) -> Self:
        fitted = self._state()
        weight = fitted.summary.groups.weight
        groups = Groups(weight, mean[None], np.atleast_2d(covariance)[None] * weight)
        summary = replace(fitted.summary, groups=groups).selected(places)
        return self._of_fewer_columns(places, summary, shrinkage=0.0)

    def _is_diagonal(self, settings: Settings) -> bool:
        return bool(settings.covariance_type != "full")

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        check_choice(settings.covariance_type, "covariance_type", ("full", "diag", "spherical"))
        check_share(settings.shrinkage, "shrinkage")

    def _solve(self, fitted: Fitted[ClassMoments, Normal]) -> Normal:
        settings = fitted.settings
        return Normal(
            fitted.summary, settings.covariance_type, settings.shrinkage, fitted.columns.label
        )
