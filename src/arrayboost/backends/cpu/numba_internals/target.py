"""The features of the CPU that kernels are compiled for."""

from numba.core.registry import cpu_target


def has_cpu_feature(feature: str) -> bool:
    """Return whether the target has an LLVM feature such as "avx2".

    The target is the host unless `NUMBA_CPU_FEATURES` overrides it.
    """
    _triple, _cpu_name, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")
