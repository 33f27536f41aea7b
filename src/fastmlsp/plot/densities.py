"""Curves, contours and ellipses of densities."""

from typing import Any

import numpy as np

from fastmlsp._checks import Floats, as_shares
from fastmlsp._compute.raster import points_of
from fastmlsp.plot._axes import check_columns, current, literal, name_axes, styled

_DRAWS = 100_000


def _is_log(model: Any) -> bool:
    return getattr(model, "scale", None) == "log"


def density(model: Any, ax: Any = None, **style: Any) -> Any:
    """Draw a density of one variable: a curve, a histogram's steps, or the stems of a mass."""
    check_columns(model, 1, "density")
    ax = current(ax)
    if hasattr(model, "edges_"):
        (edges,) = model.edges_
        ax.stairs(model.pdf(edges[:-1]), edges, **style)
    elif hasattr(model, "grid"):
        (values,), heights = model.grid()
        ax.plot(values, heights, **style)
    else:
        low, high = model.quantile([1e-4, 1 - 1e-4])
        values = np.linspace(low, high, 512)
        if model._is_discrete:
            values = np.unique(np.rint(values))
            style = styled("line", {"marker": "o", "linestyle": "none"}, style)
        (line,) = ax.plot(values, model.pdf(values), **style)
        if model._is_discrete:
            ax.vlines(values, 0, model.pdf(values), color=line.get_color())
    if _is_log(model):
        ax.set_xscale("log")
    name_axes(ax, model, [0])
    ax.set_ylabel("probability" if model._is_discrete else "density")
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    return ax


def _terraces(model: Any, masses: Floats) -> tuple[Any, Floats, dict[float, float]]:
    """As `_surface`. Cells of equal height go together, so a contour holds the share that it can."""
    axes = [(edges[1:] + edges[:-1]) / 2 for edges in model.edges_]
    heights = model.pdf(points_of(axes)).reshape(model.counts_.shape)
    depths, places = np.unique(-np.append(heights, 0.0), return_inverse=True)
    shares = np.bincount(places, np.append(model.counts_, 0.0)).cumsum()
    shares /= shares[-1] + model.n_outside_
    chosen = np.minimum(np.searchsorted(shares, masses), len(depths) - 2)
    # A rim of zeros closes the contours at the ends of the range.
    axes = [
        np.r_[edges[0], axis, edges[-1]] for edges, axis in zip(model.edges_, axes, strict=True)
    ]
    levels = {-(depths[k] + depths[k + 1]) / 2: round(shares[k], 3) for k in chosen}
    return axes, np.pad(heights.T, 1), levels


def _surface(model: Any, masses: Floats) -> tuple[Any, Floats, dict[float, float]]:
    """The axes of a grid, the density on it by rows of y, and the share within each contour."""
    if hasattr(model, "edges_"):
        return _terraces(model, masses)
    if hasattr(model, "grid"):
        (axes, heights), levels = model.grid(), model.levels(masses)
    else:
        draws = model.sample(_DRAWS, 0)
        axes = np.linspace(draws.min(axis=0), draws.max(axis=0), 256).T
        heights = model.pdf(points_of(list(axes))).reshape(len(axes[0]), -1)
        levels = np.quantile(model.pdf(draws), 1 - masses)
    return axes, heights.T, dict(zip(levels, masses, strict=True))


def contours(model: Any, masses: Any = (0.5, 0.9, 0.99), ax: Any = None, **style: Any) -> Any:
    """Draw the contours of a density of two variables that enclose those shares of the data."""
    check_columns(model, 2, "contours")
    if model._is_discrete:
        raise ValueError(f"contours needs a continuous density, not a {type(model).__name__}.")
    ax, shares = current(ax), as_shares(masses, "masses")
    axes, heights, levels = _surface(model, shares)
    labels = {level: f"{100 * share:g}%" for level, share in levels.items()}
    if "cmap" not in style:
        style = {"colors": style.pop("color", "C0")} | style
    if _is_log(model):
        ax.set(xscale="log", yscale="log")
    ax.clabel(ax.contour(*axes, heights, sorted(labels), **style), fmt=labels, fontsize="small")
    name_axes(ax, model)
    return ax


def _gaussians(model: Any) -> list[tuple[Any, Floats, Floats]]:
    """The label, mean and covariance of each Gaussian in the model."""
    if hasattr(model, "class_scatters_"):
        covariances = model.class_scatters_ / model.class_counts_[:, None, None]
        return list(zip(model.classes_, model.class_means_, covariances, strict=True))
    if hasattr(model, "means_"):
        pairs = zip(model.classes_, model.means_, strict=True)
        return [(label, mean, model.covariance_) for label, mean in pairs]
    if hasattr(model, "scatter_"):
        return [(None, model.mean_, model.covariance(ddof=0))]
    if hasattr(model, "covariance_"):
        return [(None, model.mean_, model.covariance_)]
    raise TypeError("ellipses needs a Gaussian, a Moments or a LinearDiscriminantAnalysis.")


def ellipses(
    model: Any, masses: Any = (0.5, 0.9), columns: Any = (0, 1), ax: Any = None, **style: Any
) -> Any:
    """Draw the ellipses that enclose those shares of a Gaussian, in two of its columns.

    `model` is a `Gaussian`, a `Moments` or a `LinearDiscriminantAnalysis`; each class gets its own.
    """
    if len(places := model._state().columns.indices(columns)) != 2:
        raise ValueError(f"columns must be two columns, got {columns!r}.")
    ax, angles = current(ax), np.linspace(0, 2 * np.pi, 200)
    radii = np.sqrt(-2 * np.log1p(-as_shares(masses, "masses")))
    for label, mean, covariance in _gaussians(model):
        (xx, xy), (_, yy) = covariance[np.ix_(places, places)]
        # As a phase, the correlation needs no factoring and suits any two units.
        phase = np.arccos(np.clip(xy / (np.sqrt(xx) * np.sqrt(yy) or 1.0), -1, 1))
        outline = np.sqrt([[xx], [yy]]) * np.cos([angles, angles + phase])
        own = style if label is None else {"label": literal(label)} | style
        (centre,) = ax.plot(*mean[places], **{"marker": "+"} | own)
        for radius in radii:
            curve = mean[places, None] + radius * outline
            ax.plot(
                *curve, **styled("line", {"color": centre.get_color()}, style) | {"label": None}
            )
    if label is not None:
        ax.legend()
    name_axes(ax, model, places)
    return ax
