"""What every density offers, given its `logpdf`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import DensityMixin

from fastmlsp._checks import Floats, as_generator, as_shares, check_count
from fastmlsp._compute import blockwise
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._fitted import Summary
from fastmlsp._queries import Queryable
from fastmlsp._sources.chunks import Chunk
from fastmlsp._sources.lazy import over_chunks


def shaped_like(values: Floats, argument: Any) -> Any:
    """One number in, one number out."""
    return values[0] if np.isscalar(argument) else values


class Density[S: Summary, Model](DensityMixin, Queryable[S, Model]):  # type: ignore[misc]
    _takes_flat = True
    _is_discrete = False

    @over_chunks
    def logpdf(self, X: Any) -> Any:
        """Return the log-density at each row of `X`, of shape (n_queries,).

        A row with NaN gives NaN, and one with infinity gives -inf.
        """
        model: Any = self._model()
        return shaped_like(model.logpdf(self._rows(X)), X)

    @over_chunks
    def pdf(self, X: Any) -> Any:
        """Return the density at each row of `X`, of shape (n_queries,)."""
        values = self.logpdf(X)
        with np.errstate(under="ignore"):
            return np.exp(values, out=values if isinstance(values, np.ndarray) else None)

    def score_samples(self, X: Any) -> Any:
        """The same as `logpdf`, under scikit-learn's name."""
        return self.logpdf(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the total log-likelihood of the rows of `X`."""
        return float(self._log_likelihood(X)[0])

    def _log_likelihood(self, X: Any) -> Floats:
        """The total, and the number of rows."""
        sums = self._total(self._of_chunk, X)
        return np.zeros(2) if sums is None else sums

    def _of_chunk(self, chunk: Chunk) -> Floats:
        return np.array([np.sum(self.logpdf(chunk.rows)), len(chunk.rows)])

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw an array of shape (n_samples, n_features) from the density."""
        model: Any = self._model()
        count, rng = check_count(n_samples, "n_samples"), as_generator(random_state)
        return blockwise.drawn(model.sample, count, self.n_features_in_, rng)

    @over_chunks
    def cdf(self, X: Any) -> Any:
        """Return the probability of a value at or below each of `X`, for one variable."""
        return shaped_like(self._univariate("cdf").tail(self._values(X), upper=False), X)

    @over_chunks
    def sf(self, X: Any) -> Any:
        """Return the probability of a value above each of `X`, accurate far into the tail."""
        return shaped_like(self._univariate("sf").tail(self._values(X), upper=True), X)

    def quantile(self, q: Any) -> Any:
        """Return the values at which `cdf` reaches the shares `q`, for one variable."""
        return self._univariate("quantile").quantile(as_shares(q, "q")).reshape(np.shape(q))[()]

    def _values(self, X: Any) -> NDArray[Any]:
        return to_host(self._rows(X)[:, 0])

    def _univariate(self, method: str) -> Any:
        if self.n_features_in_ != 1:
            raise ValueError(
                f"{method} needs a density of one variable, but this one has {self.n_features_in_}."
            )
        return self._model()
