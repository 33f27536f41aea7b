"""The vector unit of the CPU that Numba compiles for."""

from numba.core import codegen, config


def _target_features() -> set[str]:
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return {name[1:] for name in features.split(",") if name.startswith("+")}


_FEATURES = _target_features()

HAS_AVX512 = {"avx512f", "avx512dq"} <= _FEATURES
HAS_FMA = bool({"fma", "neon"} & _FEATURES)

LANES = 8 if HAS_AVX512 else 4 if "avx" in _FEATURES else 2
"""Doubles in one vector register."""

REGISTERS = 32 if HAS_AVX512 or "neon" in _FEATURES else 16
