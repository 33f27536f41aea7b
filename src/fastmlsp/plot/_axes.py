"""What the figures share."""

from typing import Any

from fastmlsp._extras import require

_ARTISTS = {"line": ("lines", "Line2D"), "points": ("collections", "Collection")}


def current(ax: Any) -> Any:
    return require("matplotlib.pyplot", "plot").gca() if ax is None else ax


def styled(kind: str, defaults: dict[str, Any], style: dict[str, Any]) -> dict[str, Any]:
    """The caller's keywords for a "line" or "points" replace ours under any alias."""
    matplotlib = require("matplotlib", "plot")
    module, name = _ARTISTS[kind]
    artist = getattr(require(f"matplotlib.{module}", "plot"), name)
    style = matplotlib.cbook.normalize_kwargs(style, artist)
    return {key: x for key, x in defaults.items() if key != "color" or "c" not in style} | style


def literal(text: Any) -> str:
    """Users' text, which must neither be read as mathematics nor hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def name_axes(ax: Any, model: Any, places: Any = (0, 1)) -> None:
    if names := model._state().columns.names:
        for set_label, k in zip((ax.set_xlabel, ax.set_ylabel), places, strict=False):
            set_label(literal(names[k]))


def check_columns(model: Any, count: int, function: str) -> None:
    if model.n_features_in_ != count:
        remedy = " Use marginal for fewer." * hasattr(model, "marginal")
        raise ValueError(
            f"{function} needs a model of {count} column(s), but this has {model.n_features_in_}.{remedy}"
        )
