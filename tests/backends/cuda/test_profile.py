"""The timing and the tables of `ci/profile_cuda.py`. Its tracing needs a GPU and PyTorch."""

import pytest

from benchmarks.cuda.cases import Case
from ci import profile_cuda
from ci.profile_cuda import DeviceEvent


def test_setup_time_is_extrapolated_to_zero_iterations(monkeypatch):
    def simulate_fit(library, case, data):
        return 0.02 + 0.001 * case.job.n_iterations

    monkeypatch.setattr(profile_cuda, "prepare_dataset", lambda library, case: None)
    monkeypatch.setattr(profile_cuda, "GpuDevice", lambda: None)
    monkeypatch.setattr(profile_cuda, "fit_estimator", simulate_fit)
    monkeypatch.setattr(profile_cuda, "measure_min_seconds", lambda device, fit, repeats: fit())
    assert profile_cuda.measure_fit_times(Case("case")) == pytest.approx((0.12, 0.02, 0.001))


def test_kernels_are_summed_by_name_in_descending_order_of_time():
    events = [
        DeviceEvent("bin_values", 1.000, 0.001),
        DeviceEvent("build_histograms", 1.005, 0.002),
        DeviceEvent("build_histograms", 1.010, 0.004),
    ]
    assert profile_cuda.format_kernel_table(events, max_kernels=1).splitlines()[2:] == [
        "| build_histograms | 2 | 6.00 | 3000.0 | 5.0 |",
        "| Others | 1 | 1.00 | 1000.0 | 0.0 |",
        "| All | 3 | 7.00 | 2333.3 | 0.0 |",
    ]
