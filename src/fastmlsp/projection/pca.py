"""Principal component analysis and whitening."""

import numbers
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, as_rows, check_count, check_flag, check_real
from fastmlsp._compute.cuda.arrays import like, to_host
from fastmlsp._compute.scoring import Linear
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers.pca import Components
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._sources.tables import as_table
from fastmlsp._summaries.moments import adopted
from fastmlsp._summaries.wide import RowsOrMoments
from fastmlsp.projection._base import Projection


class PCA(Projection[RowsOrMoments, Components]):
    """Principal components from one pass, with scikit-learn's attributes and signs.

    Parameters
    ----------
    n_components : int, float or None
        A count, or the share of the variance to exceed. None keeps the numerical rank.
    whiten : bool or "zca"
        True gives the scores unit variance; "zca" also turns them back to the columns' axes.
    standardize : bool
        Whether to divide each column by its standard deviation first.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = RowsOrMoments
    _buffers_rows = True

    def __init__(
        self,
        n_components: float | None = None,
        whiten: bool | str = False,
        standardize: bool = False,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def components_(self) -> Floats:
        """Orthonormal rows, of shape (n_components, n_features)."""
        return self._model().vectors.T.copy()

    @property
    def explained_variance_(self) -> Floats:
        return self._model().variances.copy()

    @property
    def explained_variance_ratio_(self) -> Floats:
        return self._model().variances / (self._model().total or 1.0)

    @property
    def singular_values_(self) -> Floats:
        return np.sqrt(self._model().variances * (self._model().size - 1))

    @property
    def noise_variance_(self) -> float:
        """The mean variance of the components left out."""
        return self._model().noise

    @property
    def mean_(self) -> Floats:
        return self._model().mean[0].copy()

    @property
    def scale_(self) -> Floats:
        """What each column is divided by: its standard deviation with `standardize`, or else one."""
        return self._model().scale.copy()

    @property
    def n_components_(self) -> int:
        return len(self._model().variances)

    @property
    def n_samples_(self) -> int:
        return self.n_samples_seen_

    def inverse_transform(self, X: Any) -> Floats:
        """Return the rows, in data units, whose projections are `X`."""
        table, names = as_table(X), self.get_feature_names_out().tolist()
        has_ours = table is not None and sorted(table.names) == sorted(names)
        rows = table.numbers(names) if table and has_ours else as_rows(to_host(X))
        if rows.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but transform gives {self._n_features_out}."
            )
        return like(self._apply(self._model().backward, rows), X)

    @over_chunks
    def reconstruction_error(self, X: Any) -> Floats:
        """Return the squared distance from each row to its reconstruction, of shape (n_samples,)."""
        errors = self._model().errors(rows := self._rows(X))
        suspects = np.flatnonzero(~np.isfinite(errors))
        errors[suspects[self._refuse_non_finite(rows, suspects)]] = np.nan
        return errors

    def _maps(self) -> list[Linear]:
        return self._model().forward

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        if isinstance(wanted := settings.n_components, numbers.Integral):
            if check_count(wanted, "n_components", 1) > columns.count:
                raise ValueError(f"n_components={wanted}, but X has n_features={columns.count}.")
        elif wanted is not None and wanted != 1:
            check_real(wanted, "n_components, as a share of the variance,", 1e-300, 1)
        check_flag(settings.standardize, "standardize")
        if settings.whiten not in (False, True, "zca"):
            raise ValueError(f'whiten must be False, True or "zca", got {settings.whiten!r}.')

    def _summarise(self, chunk: Chunk, settings: Settings) -> RowsOrMoments:
        return RowsOrMoments.of(chunk.rows, chunk.weights)

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> RowsOrMoments:
        return RowsOrMoments(adopted(summary, labelled=False))

    def _solve(self, fitted: Fitted[RowsOrMoments, Components]) -> Components:
        return Components(fitted.summary, fitted.n_effective, fitted.settings)
