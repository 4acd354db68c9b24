"""The source of the CUDA kernels, in the Python dialect of `cupyx.jit`.

It never runs as Python. `ci/generate_cuda.py` translates it, with the functions that it calls in
`backends.common`, to `generated.cu`; run that script after changing either. To add a kernel, list
it in that script and launch it by its function's name.

The dialect has C semantics:

- A variable keeps the type of its first value, and an integer literal is int32. A value that may
  need 64 bits must start as `int64(...)`.
- A kernel's `int` and `float` parameters are 64-bit. A helper is compiled once for each
  combination of argument types, whatever its annotations say.
- There are no plain tuples, so a statement assigns one variable.
- `//` and `%` truncate towards zero.
- A named tuple is a struct. It can be constructed, returned and copied with `_replace`.
- An array is a pointer, and `array + offset` is pointer arithmetic. Shapes in docstrings are
  row-major.
"""
