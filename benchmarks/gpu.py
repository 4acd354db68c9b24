"""Compare fits, predictions and SHAP values on a GPU with XGBoost, Falcata and bonsai."""

import argparse
import os
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import inf
from unittest.mock import patch

from benchmarks.cuda import report
from benchmarks.cuda.cases import select_cases
from benchmarks.cuda.emulation import install_emulator
from benchmarks.cuda.measurement import measure_case
from benchmarks.cuda.schedule import run_cases
from benchmarks.cuda.worker import Worker, WorkerError
from benchmarks.libraries import LIBRARIES
from benchmarks.measurement import GpuDevice
from benchmarks.report import ARRAYBOOST

DEFAULT_PEERS = ["xgboost", "bonsai", "falcata-fixedpoint", "falcata-stochastic"]
CACHE_VARIABLES = ("CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH")
ARRAYBOOST_TIMEOUT_FACTOR = 3
"""arrayboost compiles kernels on first use, and its result is needed for every ratio."""


def parse_arguments(argv):
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of case names")
    parser.add_argument(
        "--peers", nargs="*", choices=[*DEFAULT_PEERS, "falcata-none"], default=DEFAULT_PEERS
    )
    parser.add_argument("--repeats", type=int, default=3, help="the minimum time is reported")
    parser.add_argument("--timeout", type=float, default=25, help="seconds per peer and case")
    parser.add_argument("--time-limit", type=float, default=inf, help="seconds for the whole run")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="use tiny sizes, the emulator, and the peers' CPU code; times are meaningless",
    )
    arguments = parser.parse_args(argv)
    if not select_cases(arguments.only):
        parser.error(f"no case name contains any of {arguments.only}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def initialize_worker(module, is_dry_run):
    """Import `module`, without a call to CUDA. The first fit must find the caches empty."""
    if is_dry_run:
        install_emulator()
    # XGBoost warns when it predicts host data with a model that is on the GPU.
    warnings.filterwarnings("ignore", ".*mismatched devices")
    import_module("cupy")
    import_module(module)


def check_device():
    """Raise if an earlier error, such as an illegal address, left the CUDA context unusable."""
    GpuDevice().synchronize()


def start_workers(libraries, is_dry_run, deadline, cleanup):
    """Return {module: Worker}. They import concurrently, and are idle before any timing starts."""
    workers = {}
    for module in dict.fromkeys(LIBRARIES[library].module for library in libraries):
        workers[module] = Worker(partial(initialize_worker, module, is_dry_run), check_device)
        cleanup.callback(workers[module].stop)
    for worker in workers.values():
        # Each call to the worker reports the error.
        with suppress(WorkerError):
            worker.wait_until_ready(deadline)
    return workers


def use_empty_caches(cleanup):
    """Give the workers that start from now on one shared, empty directory per kernel cache."""
    directory = cleanup.enter_context(tempfile.TemporaryDirectory())
    variables = {name: os.path.join(directory, name) for name in CACHE_VARIABLES}
    cleanup.enter_context(patch.dict(os.environ, variables))


def measure_in_worker(workers, arguments, deadline, library, case):
    if arguments.dry_run:
        case = case.shrink()
        if library != ARRAYBOOST:
            case = case._replace(job=case.job._replace(device="cpu"))
    timeout = arguments.timeout * (ARRAYBOOST_TIMEOUT_FACTOR if library == ARRAYBOOST else 1)
    worker = workers[LIBRARIES[library].module]
    return worker.call(measure_case, (library, case, arguments.repeats), timeout, deadline)


def main(argv=None):
    """Return the exit status: 1 if arrayboost failed in a case, or no case was completed."""
    arguments, start = parse_arguments(argv), time.monotonic()
    deadline, cases = start + arguments.time_limit, select_cases(arguments.only)
    missing_peers = [peer for peer in arguments.peers if not find_spec(LIBRARIES[peer].module)]
    libraries = [ARRAYBOOST, *(peer for peer in arguments.peers if peer not in missing_peers)]
    if missing_peers:
        print(f"Not installed: {', '.join(missing_peers)}")
    with ExitStack() as cleanup:
        if cases[0].operation == "first_fit":
            use_empty_caches(cleanup)
        workers = start_workers(libraries, arguments.dry_run, deadline, cleanup)
        measure = partial(measure_in_worker, workers, arguments, deadline)
        print(report.MEASUREMENTS_HEADER, flush=True)
        results = run_cases(cases, libraries, measure, deadline)
        print(report.format_summary(results), flush=True)
    print(f"\nCompleted {len(results)} of {len(cases)} cases in {time.monotonic() - start:.0f} s.")
    if skipped_names := [case.name for case in cases if case not in results]:
        print(f"Cut by --time-limit: {'; '.join(skipped_names)}")
    return int(not results or any(ARRAYBOOST not in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
