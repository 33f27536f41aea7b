"""Linear discriminant analysis."""

from typing import Any

from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, check_count, check_flag, check_share
from fastmlsp._classifier import PosteriorClassifier, log_of, priors_of
from fastmlsp._compute.scoring import Linear
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers.lda import Discriminants
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.moments import ClassMoments, adopted
from fastmlsp.projection._base import Projection


class LinearDiscriminantAnalysis(
    PosteriorClassifier[ClassMoments, Discriminants], Projection[ClassMoments, Discriminants]
):
    """Solve S_b w = λ S_w w, to project rows and to classify them.

    Parameters
    ----------
    n_components : int, optional
        By default one less than the classes, or the rank of the data if that is lower.
    shrinkage : float, "auto" or None
        A share moves S_w towards a sphere of its mean variance. "auto" moves it towards its own
        diagonal, by a share estimated from the moments.
    priors : array of shape (n_classes,) or mapping from labels, optional
        They affect the posteriors, not the projection.
    within_class : bool
        False ignores the shape of S_w: the axes are the principal ones of the class means.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = ClassMoments

    def __init__(
        self,
        n_components: int | None = None,
        shrinkage: float | str | None = None,
        priors: Any = None,
        within_class: bool = True,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.priors = priors
        self.within_class = within_class
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def scalings_(self) -> Floats:
        """The directions, of shape (n_features, n_components), with unit variance within classes."""
        return self._model().scalings.copy()

    @property
    def eigenvalues_(self) -> Floats:
        """Fisher's J of each direction; with `within_class=False`, the eigenvalues of S_b."""
        return self._model().eigenvalues.copy()

    @property
    def explained_variance_ratio_(self) -> Floats:
        return self._model().ratios.copy()

    @property
    def means_(self) -> Floats:
        """The class means, of shape (n_classes, n_features)."""
        return self._class_moments().groups.mean[:, 0].copy()

    @property
    def covariance_(self) -> Floats:
        """S_w / (n - n_classes), after shrinkage."""
        return self._model().covariance.copy()

    @property
    def shrinkage_(self) -> float:
        return float(self._model().shrinkage)

    def _maps(self) -> list[Linear]:
        return [self._model().projection]

    def _class_moments(self) -> ClassMoments:
        return self._state().summary

    def _scores(self, rows: NDArray[Any], mode: int) -> tuple[Floats, Indices]:
        return self._model().scorer(rows, mode)

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        if settings.n_components is not None:
            check_count(settings.n_components, "n_components", 1)
        check_flag(settings.within_class, "within_class")
        if settings.shrinkage not in (None, "auto"):
            check_share(settings.shrinkage, 'shrinkage, unless it is "auto",')

    def _summarise(self, chunk: Chunk, settings: Settings) -> ClassMoments:
        return ClassMoments.of(chunk.rows, chunk.weights, chunk.y)

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> ClassMoments:
        return adopted(summary, labelled=True)

    def _solve(self, fitted: Fitted[ClassMoments, Discriminants]) -> Discriminants:
        self._check_classes(fitted.summary)
        log_priors = log_of(priors_of(fitted.summary, fitted.settings.priors))
        return Discriminants(fitted.summary, fitted.n_effective, log_priors, fitted.settings)
