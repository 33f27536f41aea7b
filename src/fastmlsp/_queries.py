"""How a fitted estimator reads the rows that it is asked about."""

import math
import operator
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from fastmlsp._checks import Floats, finite_rows
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.scoring import Scorer
from fastmlsp._estimator import Estimator
from fastmlsp._fitted import Summary
from fastmlsp._sources.chunks import Chunk


class Queryable[S: Summary, Model](Estimator[S, Model]):
    """An estimator that has a result for each new row."""

    def _rows(self, X: Any) -> NDArray[Any]:
        """`X` as rows with the fitted columns."""
        return to_host(self._reader(is_query=True).rows(X, self._state().columns)[0])

    def _query_items(self, X: Any) -> Iterator[Any]:
        """What an iterator yields, or the fitted columns of a scan."""
        return self._reader(is_query=True).items(X, None, None, self._state().columns)

    def _mapped(self, scorer: Scorer, rows: NDArray[Any]) -> Floats:
        """The scores of query rows, under `nan_policy`."""
        out, suspects = scorer(rows)
        if len(suspects):
            out[suspects[self._refuse_non_finite(rows, suspects)]] = math.nan
        return out

    def _total(
        self, function: Any, X: Any, y: Any = None, weights: Any = None, add: Any = None
    ) -> Any:
        """Add up `function` of each chunk of queries from any source; None if there are no rows."""
        reader, columns = self._reader(is_query=True), self._state().columns
        return reader.total(X, y, weights, columns, function, add or operator.add)

    def _refuse_non_finite(self, rows: NDArray[Any], suspects: Any, *, numeric: bool = True) -> Any:
        """Apply `nan_policy` to the query rows `suspects`; return which of them are not finite."""
        fitted, broken = self._state(), ~finite_rows(rows[suspects])
        if broken.any() and (fitted.settings.nan_policy == "raise" or not numeric):
            problem = Chunk(rows, None, fitted.columns).describe_non_finite(suspects[broken][0])
            remedy = (
                'For NaN in such rows, set nan_policy="omit".' if numeric else "No label fits it."
            )
            raise ValueError(f"{problem}. {remedy}")
        return broken
