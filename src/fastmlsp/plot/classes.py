"""Projections, their variances, and the regions of a classifier."""

from typing import Any

import numpy as np

from fastmlsp._checks import Floats, missing_labels
from fastmlsp._compute.raster import points_of
from fastmlsp._extras import require
from fastmlsp._sources.tables import as_table, plain
from fastmlsp.classification.decisions import decide
from fastmlsp.plot._axes import check_columns, current, literal, name_axes, styled

_REJECTED = "0.55"
_SHADE = 0.25
_PIXELS = 400
_DOTS = {"s": 10, "linewidth": 0}
_MOST_IN_LEGEND = 10  # Also the number of colours that Matplotlib cycles through.


def explained_variance(model: Any, ax: Any = None, **style: Any) -> Any:
    """Draw each component's share of the variance as a bar, and their running total as a line."""
    ax, shares = current(ax), model.explained_variance_ratio_
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, **{"label": "each"} | style)
    ax.plot(numbers, shares.cumsum(), "k.-", label="cumulative")
    ax.set(xlabel="component", ylabel="share of variance", ylim=(0, 1.05))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend()
    return ax


def _colour(k: int, count: int) -> tuple[float, ...]:
    matplotlib = require("matplotlib", "plot")
    colour = (
        f"C{k}" if count <= _MOST_IN_LEGEND else matplotlib.colormaps["turbo"]((k + 0.5) / count)
    )
    return matplotlib.colors.to_rgb(colour)


def _labels(X: Any, y: Any) -> Any:
    table = as_table(X) if isinstance(y, str) else None
    labels = np.ma.asarray(plain(y) if table is None else table.column(y)).reshape(-1)
    return np.ma.masked_where(missing_labels(labels.data), labels)


def projection(model: Any, X: Any, y: Any = None, ax: Any = None, **style: Any) -> Any:
    """Draw the rows on the first two components, coloured by `y`; with one, as histograms."""
    ax, scores = current(ax), np.asarray(model.transform(X))
    labels = np.ma.zeros(len(scores)) if y is None else _labels(X, y)
    edges = np.histogram_bin_edges(scores[np.isfinite(scores[:, 0]), 0], 40)
    for k, label in enumerate(classes := np.unique(labels.compressed())):
        own = scores[(labels == label).filled(False)]
        named = {"label": None if y is None else literal(label), "color": _colour(k, len(classes))}
        if scores.shape[1] == 1:
            ax.hist(own[:, 0], edges, **{"alpha": 0.6} | named | style)
        else:
            ax.scatter(own[:, 0], own[:, 1], **styled("points", _DOTS | named, style))
    ax.set(xlabel="component 1", ylabel="rows" if scores.shape[1] == 1 else "component 2")
    if y is not None and len(classes) <= _MOST_IN_LEGEND:
        ax.legend(loc="upper right")  # Finding the best place looks at every point.
    return ax


def _extent(model: Any, rows: Floats | None) -> Floats:
    """The rows' range, or three deviations around each class."""
    if rows is None:
        moments = model._class_moments()
        means = moments.groups.mean[:, 0]
        reach = 3 * np.sqrt(moments.squares() / moments.groups.weight[:, None])
        rows = np.vstack([means - reach, means + reach])
        if rows.shape[1] != 2:
            raise ValueError("Give X, from which decision_regions takes the range of this model.")
    low, high = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
    margin = np.where(high > low, high - low, 1.0) / 20
    return np.array([low - margin, high + margin])


def decision_regions(
    model: Any, X: Any = None, y: Any = None, *, loss: Any = None, reject_cost: float | None = None,
    ax: Any = None, **style: Any,
) -> Any:  # fmt: skip
    """Shade where a classifier of two columns takes each action, and in grey where it rejects.

    `loss` and `reject_cost` are as for `decide`. The rows `X` are drawn on top, coloured by `y`.
    """
    check_columns(model, 2, "decision_regions")
    matplotlib = require("matplotlib", "plot")
    ax, rows = current(ax), None if X is None else model._rows(X).astype(np.float64)
    low, high = _extent(model, rows)
    xs, ys = np.linspace(low, high, _PIXELS).T
    points = model._nearest_possible(points_of([xs, ys]))
    if loss is None and reject_cost is None:
        actions, rejected = model.predict(points), np.zeros(len(points), np.bool_)
    elif not hasattr(model, "predict_proba"):
        raise ValueError(
            f"loss and reject_cost need posteriors, which {type(model).__name__} lacks."
        )
    else:
        actions, _, rejected = decide(
            model.predict_proba(points), loss, model.classes_, reject_cost
        )
    known = dict.fromkeys([*model.classes_.tolist(), *actions.tolist()])
    colours = {name: _colour(k, len(known)) for k, name in enumerate(known)}
    image = np.array([(*colours[action], _SHADE) for action in actions.tolist()])
    image[rejected] = matplotlib.colors.to_rgba(_REJECTED, 2 * _SHADE)
    ax.pcolormesh(xs, ys, image.reshape(_PIXELS, _PIXELS, 4).swapaxes(0, 1), rasterized=True)
    if rows is not None:
        own = "black" if y is None else [colours.get(x, (0, 0, 0)) for x in _labels(X, y).tolist()]
        ax.scatter(*rows.T, **styled("points", _DOTS | {"color": own}, style))
    shown = [(literal(name), colour) for name, colour in colours.items()]
    for name, colour in shown + [("rejected", _REJECTED)] * (reject_cost is not None):
        ax.fill([], [], color=colour, alpha=2 * _SHADE, label=name)
    if len(known) <= _MOST_IN_LEGEND:
        ax.legend(loc="upper right")
    name_axes(ax, model)
    return ax
