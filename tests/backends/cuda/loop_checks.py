"""Checks that a fit runs in the device loop, without hazards, and equals the CPU's."""

from contextlib import contextmanager

import pytest
from sklearn.base import clone

from arrayboost.backends.cuda import launcher
from tests import emulator
from tests.helpers import assert_same_model


def assert_loop_matches_cpu(model, kernel_names, *fit_arguments, **fit_options):
    """Also assert that a graph launched `kernel_names`, unless the device is real."""
    emulator.log.clear()
    on_device = clone(model).set_params(device="cuda").fit(*fit_arguments, **fit_options)
    if emulator.log:
        assert set(kernel_names) <= list_graph_kernels()
    assert_same_model(on_device, clone(model).fit(*fit_arguments, **fit_options))
    return on_device


def list_graph_kernels():
    return {event.name for event in emulator.log if event.kind == "replayed"}


@contextmanager
def check_hazards():
    import cupy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cupy.RawModule, "check_hazards", True, raising=False)
        launcher.clear_kernel_cache()
        try:
            yield
        finally:
            launcher.clear_kernel_cache()
