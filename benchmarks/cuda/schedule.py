"""Runs the cases in order, each on every library, within a time limit."""

import time
from collections import Counter
from statistics import median

from benchmarks.cuda import report
from benchmarks.cuda.estimators import supports_case
from benchmarks.cuda.worker import WorkerError, WorkerTimeoutError
from benchmarks.report import ARRAYBOOST

MAX_TIMEOUTS_PER_PEER = 2
RESERVE_FACTOR = 2
"""A case starts only if this multiple of the median case's duration remains."""


def run_cases(cases, libraries, measure, deadline):
    """Print each result, and return {case: {library: Measurement}} for the completed cases.

    `measure(library, case)` returns a `Measurement` or raises `WorkerError`. A case that `deadline`
    interrupts is left out, since its ratios might lack the fastest peer.
    """
    results_by_case, durations, timeout_counts = {}, [], Counter()
    for case in cases:
        start = time.monotonic()
        if deadline - start <= RESERVE_FACTOR * median(durations or [0]):
            break
        results = {}
        for library in (name for name in libraries if supports_case(name, case)):
            if library != ARRAYBOOST and timeout_counts[library] >= MAX_TIMEOUTS_PER_PEER:
                message = f"skipped after {MAX_TIMEOUTS_PER_PEER} timeouts"
                print(report.format_failure(case, library, message), flush=True)
                continue
            try:
                results[library] = measure(library, case)
            except WorkerError as error:
                print(report.format_failure(case, library, error), flush=True)
                if time.monotonic() >= deadline:
                    return results_by_case
                timeout_counts[library] += isinstance(error, WorkerTimeoutError)
            else:
                print(report.format_measurement(case, library, results[library]), flush=True)
        results_by_case[case] = results
        # The first fit's duration is compilation, which does not predict the later cases'.
        if case.operation != "first_fit":
            durations.append(time.monotonic() - start)
    return results_by_case
