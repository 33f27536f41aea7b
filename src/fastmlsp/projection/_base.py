"""What the projections share."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastmlsp._checks import Floats
from fastmlsp._compute.scoring import Linear
from fastmlsp._fitted import Summary
from fastmlsp._queries import Queryable
from fastmlsp._sources.kinds import is_one_shot
from fastmlsp._sources.lazy import over_chunks


class _InMemory[S: Summary, Model](
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    Queryable[S, Model],
):
    """scikit-learn wraps this `transform` for `set_output`, which cannot take a lazy result."""

    def _maps(self) -> Sequence[Linear]:
        raise NotImplementedError

    def transform(self, X: Any) -> Floats:
        return self._apply(self._maps(), self._rows(X))

    def _apply(self, maps: Sequence[Linear], rows: NDArray[Any]) -> Floats:
        out = self._mapped(maps[0], rows)
        return maps[1](out)[0] if len(maps) > 1 else out

    @property
    def _n_features_out(self) -> int:
        return self._maps()[-1].count


class Projection[S: Summary, Model](_InMemory[S, Model], auto_wrap_output_keys=None):  # type: ignore[call-arg]
    @over_chunks
    def transform(self, X: Any) -> Floats:
        """Return the projected rows, of shape (n_samples, n_components)."""
        return super().transform(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit to `X` and return it projected."""
        if is_one_shot(X):
            raise ValueError("fit_transform reads X twice, which an iterator does not allow.")
        return self.fit(X, y, sample_weight).transform(X)
