"""The backend for NumPy arrays: Numba kernels on a thread pool, cached on disk.

`backend.CpuBackend` implements the backend interface by calling the kernels of each stage:

    binning/     feature values to uint8 bin indices
    objectives/  gradients, losses, and the quantization of gradients to integers
    histogram/   sums of the quantized gradients for each node, feature and bin
    split/       the best split of each node
    tree/        the growth loop, the row partition and the leaf sums
    loop/        batches of whole boosting iterations in one compiled call
    predict/     tree traversal, prediction and SHAP values
    linear_leaves/  the slopes of linear leaves, and prediction with them

The stages are built on `decorators` (compilation), `simd/` (intrinsics) and `threading/` (parallel
loops). `numba_internals/` confines Numba's private APIs, including the disk cache.

Conventions in all kernels:

- A parallel kernel is `kernel(work_index, thread_index, *arguments)`. `work_index` selects its
  part of the input and `thread_index` its scratch memory.
- A kernel in a `KernelTable` is `kernel(a, b, c, thread_index, *arguments)`. It names the integers
  that it does not use `_a`, `_b` and `_c`.
- Kernels never allocate on the heap. The caller passes outputs and scratch arrays.
- Sums over rows are of integers, so results do not depend on the number of threads.
- `array[uint64(index)]` omits Numba's wraparound of negative indices, which would cost
  instructions and prevent vectorization.
"""
