"""From any classifier's posteriors to actions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, as_numbers, as_priors, by_label, check_real
from fastmlsp._compute.decisions import least_risks, reweighted
from fastmlsp._solvers.rank import quotient_or_zero


class Decision(NamedTuple):
    action: NDArray[Any]
    """The action of least risk, also where the row is rejected."""
    risk: Floats
    """The expected loss: that of the action, or `reject_cost` where the row is rejected."""
    rejected: NDArray[np.bool_]


def _as_posteriors(posteriors: Any, classes: Any) -> NDArray[Any]:
    own = getattr(posteriors, "columns", None)
    if own is None and isinstance(mapping := by_label(posteriors), Mapping):
        own = list(mapping)
    if classes is not None and own is not None:
        names, labels = list(map(str, own)), list(map(str, classes))
        if names != labels and sorted(names) == sorted(labels):
            raise ValueError(
                f"posteriors has the columns {names}, but classes has the order {labels}."
            )
    shares = as_numbers(posteriors, "posteriors")
    if shares.ndim not in (1, 2) or not shares.shape[-1]:
        raise ValueError(
            f"posteriors must be (n_samples, n_classes), but has shape {shares.shape}."
        )
    return shares


def _loss_by_label(loss: Mapping[Any, Any], classes: list[Any]) -> tuple[list[Any], list[Any]]:
    """Entries left out are those of the 0-1 loss, if the actions are classes."""
    if unknown := [label for label in loss if label not in classes]:
        raise ValueError(
            f"loss has the class {unknown[0]!r}, but classes are {classes}; pass classes=."
        )
    actions = list(dict.fromkeys(action for costs in loss.values() for action in costs))
    if all(action in classes for action in actions):
        return [[loss.get(k, {}).get(j, float(j != k)) for j in classes] for k in classes], classes
    if gaps := [(k, j) for k in classes for j in actions if j not in loss.get(k, {})]:
        raise ValueError(
            f"loss has no cost of the action {gaps[0][1]!r} for the class {gaps[0][0]!r}."
        )
    return [[loss[k][j] for j in actions] for k in classes], actions


def decide(
    posteriors: Any, loss: Any = None, classes: Any = None, reject_cost: float | None = None
) -> Decision:
    """Pick for each row the action j that minimises Σₖ loss[k, j] p(class k | x).

    Parameters
    ----------
    posteriors : array of shape (n_samples, n_classes)
    loss : array of shape (n_classes, n_actions), or {true_class: {action: cost}}, optional
        The 0-1 loss by default. The actions of a square matrix are the classes; those of any other
        are its column numbers.
    classes : array of shape (n_classes,), optional
        The labels of the columns of `posteriors`; by default 0, 1, ...
    reject_cost : float, optional
        Rows whose least risk is above this are rejected.
    """
    shares = _as_posteriors(posteriors, classes)
    count = shares.shape[-1]
    actions = list(range(count)) if classes is None else np.asarray(classes).tolist()
    labels = actions
    if len(actions) != count:
        raise ValueError(f"classes has {len(actions)} labels, but posteriors has {count} columns.")
    if isinstance(loss := by_label(loss), Mapping):
        loss, actions = _loss_by_label(loss, actions)
    if loss is not None:
        loss = as_numbers(loss, "loss").astype(np.float64)
        if loss.ndim != 2 or len(loss) != count or not loss.size or not np.isfinite(loss).all():
            raise ValueError(f"loss must be finite, with a row for each of the {count} classes.")
        if loss.shape[1] != len(actions):
            actions = list(range(loss.shape[1]))
    best, risk = least_risks(np.atleast_2d(shares), loss)
    best, risk = best.reshape(shares.shape[:-1]), risk.reshape(shares.shape[:-1])
    limit = (
        math.inf
        if reject_cost is None
        else check_real(reject_cost, "reject_cost", -math.inf, math.inf)
    )
    dtype: Any = object if len({isinstance(action, str) for action in actions}) > 1 else None
    if actions is labels and np.asarray(classes).dtype.kind in "umM":
        dtype = np.asarray(classes).dtype  # Python's values do not bring these types back.
    return Decision(np.array(actions, dtype)[best], np.minimum(risk, limit), risk > limit)


def adjust_priors(posteriors: Any, old: Any, new: Any, classes: Any = None) -> Floats:
    """Return `posteriors`, which assumed the class shares `old`, for the shares `new`.

    Shares that are given by label need `classes`, the labels of the columns of `posteriors`.
    """
    shares = _as_posteriors(posteriors, classes)
    labels = range(shares.shape[-1]) if classes is None else classes
    before, after = (as_priors(x, labels, name) for x, name in [(old, "old"), (new, "new")])
    if (after[before == 0] > 0).any():
        raise ValueError("old gives a class no share, so the posteriors say nothing about it.")
    ratios = quotient_or_zero(after, before)
    return reweighted(np.atleast_2d(shares), ratios).reshape(shares.shape)
