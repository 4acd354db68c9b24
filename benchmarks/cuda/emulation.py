"""The CUDA emulator, plus the CuPy functions that only the benchmark calls, for a dry run."""

from types import SimpleNamespace

import numpy as np


def install_emulator():
    from tests import emulator

    emulator.install()
    import cupy

    def create_generator(seed):
        sample = np.random.default_rng(seed).standard_normal
        return SimpleNamespace(
            standard_normal=lambda *args, **kwargs: cupy.asarray(sample(*args, **kwargs))
        )

    cupy.random = SimpleNamespace(default_rng=create_generator)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
    cupy.cuda.Device.mem_info = (0, 0)
