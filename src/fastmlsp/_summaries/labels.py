"""Class labels as small integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import NonFiniteError, missing_labels
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.extents import extremes
from fastmlsp._compute.scatter import Labels

_DENSE_SPAN = 64
_SURVEYED = 1 << 10


def encode(labels: NDArray[Any]) -> tuple[NDArray[Any], Labels]:
    """Sorted labels, of which some may not occur, and each row's place among them."""
    if np.ma.is_masked(labels):
        raise NonFiniteError
    labels = np.asarray(to_host(labels))
    if labels.dtype.kind in "iub" and len(labels):
        low, high = map(int, extremes(labels))
        if high - low < _DENSE_SPAN and high < 2**62:
            return np.arange(low, high + 1).astype(labels.dtype), Labels(
                labels, low, high - low + 1
            )
    try:
        # Searching among the labels of a few rows is much faster than sorting all of them.
        classes = np.unique(labels[:: len(labels) // _SURVEYED + 1])
        codes = np.searchsorted(classes, labels)
        if len(unseen := labels[classes.take(codes, mode="clip") != labels]):
            classes = np.union1d(classes, unseen)
            codes = np.searchsorted(classes, labels)
    except TypeError as error:
        if missing_labels(labels).any():
            raise NonFiniteError from None
        raise ValueError(f"y mixes labels that cannot be ordered: {error}.") from None
    if missing_labels(classes).any():
        raise NonFiniteError
    return classes, Labels(codes, 0, len(classes))


def is_continuous(classes: NDArray[Any]) -> bool:
    return classes.dtype.kind == "f" and bool((classes != np.rint(classes)).any())


def union(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    if not len(first) or not len(second):
        return first if len(first) else second
    if isinstance(first[0], str | bytes) != isinstance(second[0], str | bytes):
        raise ValueError(
            f"y mixes text and numbers: {first[:1].tolist()} and {second[:1].tolist()}."
        )
    return first if np.array_equal(first, second) else np.union1d(first, second)
