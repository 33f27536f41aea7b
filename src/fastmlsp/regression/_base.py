"""What the regressions share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastmlsp._checks import as_numbers
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._fitted import Summary
from fastmlsp._queries import Queryable
from fastmlsp._sources.chunks import Chunk
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.targets import Targets


def targets_of(chunk: Chunk) -> tuple[NDArray[Any], Targets]:
    assert chunk.y is not None
    return chunk.y, Targets(chunk.y.shape[1:], chunk.y_names)


class Regressor[S: Summary, Model](MultiOutputMixin, RegressorMixin, Queryable[S, Model]):  # type: ignore[misc]
    _takes_numeric_y = True

    def _as_y(self, y: Any) -> NDArray[Any]:
        targets = as_numbers(self._required(y), "y")
        if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
            raise ValueError(
                f"y must be (n_samples,) or (n_samples, n_targets), but has shape {targets.shape}."
            )
        return targets

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² of the predictions, averaged over targets; the arguments are as for `fit`."""
        moments = self._total(self._errors, X, y, sample_weight, ClassMoments.merged)
        if moments is None:
            raise ValueError("X has no rows.")
        (weight,), (mean,), ((squares,),) = moments.groups
        total, spread = np.split(squares, 2)
        errors = spread + weight * np.split(mean[0], 2)[1] ** 2
        shares = np.divide(errors, total, out=(errors > 0) * 1.0, where=total > 0)
        return float(1 - shares.mean())

    def _errors(self, chunk: Chunk) -> ClassMoments:
        """The moments of the targets, then of their errors."""
        y, targets = targets_of(chunk)
        fitted: Any = self._state().summary
        fitted.targets.check_like(targets if targets.width > 1 else Targets(()))
        y = y.reshape(len(y), -1)
        try:
            with np.errstate(invalid="ignore"):
                errors = y - self.predict(chunk.rows).reshape(y.shape)
            return ClassMoments.of(ColumnSet([*y.T, *errors.T]), chunk.weights, diagonal=True)
        except ValueError:  # Clean rows are read once; only now is it worth finding a bad one.
            if (finite := chunk.finite_rows()).all():
                raise
            raise ValueError(f"{chunk.describe_non_finite(int(finite.argmin()))}.") from None
