"""Measurement of one library's time, peak memory and test loss on one dataset."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import nan
from typing import NamedTuple

import psutil
from threadpoolctl import threadpool_limits

from arrayboost.arrays import to_host
from benchmarks.datasets import Dataset
from benchmarks.jobs import Job
from benchmarks.libraries import LIBRARIES

WARM_UP_ROWS = 20_000
REPEAT_BUDGET_SECONDS = 10
MAX_REPEATED_FIT_SECONDS = 20


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    peak_bytes: int
    loss: float


def measure_in_subprocess(library: str, job: Job, data: Dataset, repeats: int) -> Result:
    """Measure in a new process, so that no earlier run's memory or threads affect the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure_in_process, library, job, data, repeats).result()


def measure_in_process(name: str, job: Job, data: Dataset, repeats: int) -> Result:
    device, library = GpuDevice() if job.device == "cuda" else CpuDevice(), LIBRARIES[name]
    X, y, X_test = map(device.to_device, (data.X, data.y, data.X_test))
    y = data.y if library.requires_host_labels else y
    model, warm_up_model = (
        library.create_estimator(job),
        library.create_estimator(job._replace(n_iterations=3)),
    )
    method = "predict_proba" if job.uses_probabilities else "predict"
    with threadpool_limits(job.threads):
        device_data = data._replace(X=X, y=y)
        library.fit(warm_up_model, device_data.head(WARM_UP_ROWS))
        getattr(warm_up_model, method)(X_test[:100])
        fit, predict = partial(library.fit, model, device_data), getattr(model, method)
        start = time.perf_counter()
        peak_bytes = measure_peak_bytes(device, fit)
        fit_seconds = time.perf_counter() - start
        if fit_seconds < MAX_REPEATED_FIT_SECONDS:
            fit_seconds = measure_min_seconds(device, fit, repeats)
        predict_seconds = nan
        if not library.requires_host_labels:
            predict_seconds = measure_min_seconds(device, lambda: predict(X), 3 * repeats)
    loss = job.compute_test_loss(data, to_host(predict(X_test)))
    return Result(fit_seconds, predict_seconds, peak_bytes, loss)


def measure_min_seconds(device, function, repeats, budget_seconds=REPEAT_BUDGET_SECONDS):
    times = []
    while len(times) < repeats and sum(times) < budget_seconds:
        device.synchronize()
        start = time.perf_counter()
        function()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_bytes(device, function):
    """Return the peak increase in used memory while `function` runs.

    The sampling thread slows the run, so its time is reported only if it is too long to repeat.
    """
    device.release_cached_memory()
    samples, finished = [device.get_used_bytes()], threading.Event()

    def sample_memory():
        while not finished.wait(0.001 + len(samples) * 1e-5):
            samples.append(device.get_used_bytes())

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        function()
    finally:
        finished.set()
        sampler.join()
    return max(*samples, device.get_used_bytes()) - samples[0]


class CpuDevice:
    def __init__(self):
        self.process = psutil.Process()

    def to_device(self, array):
        return array

    def synchronize(self):
        pass

    def release_cached_memory(self):
        pass

    def get_used_bytes(self):
        return self.process.memory_info().rss


class GpuDevice:
    def __init__(self):
        import cupy

        self.to_device, self.device = cupy.asarray, cupy.cuda.Device()
        self.synchronize = self.device.synchronize
        self.release_cached_memory = cupy.get_default_memory_pool().free_all_blocks

    def get_used_bytes(self):
        free, total = self.device.mem_info
        return total - free
