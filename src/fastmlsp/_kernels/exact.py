"""Arithmetic without rounding error. It works on scalars, arrays and registers alike."""

from typing import Any

from numba.extending import register_jitable


@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and what rounding took from it (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)
