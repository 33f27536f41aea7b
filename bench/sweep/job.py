"""What a job of the sweep consists of."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

from bench.case import OURS, REFERENCE


@dataclass(frozen=True)
class Job:
    """Contenders take (X, y, w). With `fitting`, they take (what their own entry made, X).

    A contender with no entry in `fitting` works from our fitted model.
    """

    name: str
    contenders: dict[str, Callable]
    fitting: dict[str, Callable] = field(default_factory=dict)
    y: str | None = None
    """The attribute of the sample that is y."""
    columns: int | None = None
    most_rows: int = 2 * 10**7
    most_peer_rows: int = 10**8
    """With more, fastmlsp runs alone, which still shows how its cost grows."""
    most_columns: int = 1000
    values: Callable = lambda X: X
    takes_sources: bool = True
    takes_weights: bool = True
    is_checked: bool = True
    """Whether contenders that return arrays compute the same numbers."""


IN_MEMORY = {"takes_sources": False}
UNWEIGHTED = {"takes_weights": False}
RANDOM = {"takes_sources": False, "is_checked": False}


def fit(make):
    return lambda X, y, w: make().fit(X, y, **{} if w is None else {"sample_weight": w})


def call(name, *arguments, **named):
    return lambda model, X: getattr(model, name)(X, *arguments, **named)


def estimator(name, ours, peers, methods, reference=None, **options):
    """A job for `fit`, and one for each of `methods`, which maps to its NumPy reference or None."""
    fitting = {OURS: fit(ours)} | {peer: fit(make) for peer, make in peers.items()}
    yield Job(f"{name}.fit", fitting | ({REFERENCE: reference} if reference else {}), **options)
    for method, plainly in methods.items():
        contenders = dict.fromkeys(fitting, call(method)) | (
            {REFERENCE: plainly} if plainly else {}
        )
        yield Job(f"{name}.{method}", contenders, fitting, **options)


def from_package(module, name, *arguments, **named):
    """A peer's function or class, imported when it is called: a missing peer is left out."""

    def later(*more):
        return getattr(importlib.import_module(module), name)(*more, *arguments, **named)

    return later
