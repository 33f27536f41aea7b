"""The settings that kernel densities and kernel regression share."""

from typing import Any

from fastmlsp._checks import check_choice, check_real
from fastmlsp._solvers.bandwidth import RULES, from_numbers


def check_kernel_settings(settings: Any, columns: int) -> None:
    if isinstance(settings.bandwidth, str):
        check_choice(settings.bandwidth, "bandwidth", RULES)
    else:
        from_numbers(settings.bandwidth, columns)
    check_real(settings.rtol, "rtol", 0, 1)
    check_choice(settings.method, "method", ("auto", "direct"))
    check_real(settings.max_memory, "max_memory", 1, 2.0**80)


def pruning_tolerance(settings: Any) -> float | None:
    """None where all pairs are to be summed."""
    return None if settings.method == "direct" else settings.rtol
