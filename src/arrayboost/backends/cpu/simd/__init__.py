"""LLVM intrinsics and explicit SIMD vectors.

A function under `@intrinsic` runs at compile time. It receives the Numba types of its arguments,
and returns a signature and a `codegen` function that emits LLVM IR. Kernels call it without the
first parameter, `typing_context`. Docstrings describe the emitted code.
"""
