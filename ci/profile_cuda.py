"""Print each kernel's total time and launch count in whole fits on a GPU.

PyTorch's profiler traces the process through CUPTI, so it sees CuPy's kernels, including those in
CUDA graphs. Run it from the repository's root as `python -m ci.profile_cuda`, or through
`ci/gpu profile`.
"""

import argparse
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from benchmarks.cuda.cases import select_cases
from benchmarks.cuda.measurement import fit_estimator, prepare_dataset
from benchmarks.measurement import GpuDevice, measure_min_seconds
from benchmarks.report import ARRAYBOOST

DEFAULT_CASES = ["plain", "tall", "wide", "best-first", "7 classes"]
MAX_NAME_LENGTH = 60
N_REPEATS = 2


class DeviceEvent(NamedTuple):
    """A kernel, copy or fill."""

    name: str
    start_seconds: float
    seconds: float


class FitTimes(NamedTuple):
    wall_seconds: float
    setup_seconds: float
    iteration_seconds: float


def measure_fit_times(case):
    """Time a whole fit and a fit of one iteration, and extrapolate to zero iterations.

    The set-up time is thus all that does not grow with the iterations: validation, binning, graph
    capture and building the model. A callback could not time it, as it may run after a batch.
    """
    data, seconds = prepare_dataset(ARRAYBOOST, case), []
    for n_iterations in (case.job.n_iterations, 1):
        resized_case = case._replace(job=case.job._replace(n_iterations=n_iterations))
        fit = partial(fit_estimator, ARRAYBOOST, resized_case, data)
        fit()
        seconds.append(measure_min_seconds(GpuDevice(), fit, N_REPEATS))
    iteration_seconds = (seconds[0] - seconds[1]) / (case.job.n_iterations - 1)
    return FitTimes(seconds[0], seconds[1] - iteration_seconds, iteration_seconds)


def trace_fit(case):
    from torch.autograd import DeviceType
    from torch.profiler import ProfilerActivity, profile

    data, device = prepare_dataset(ARRAYBOOST, case), GpuDevice()
    device.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        fit_estimator(ARRAYBOOST, case, data)
        device.synchronize()
    return [
        DeviceEvent(event.name, event.time_range.start / 1e6, event.time_range.elapsed_us() / 1e6)
        for event in profiler.events()
        if event.device_type == DeviceType.CUDA
    ]


def format_times(case, times):
    return (
        f"{case.name}: wall {1e3 * times.wall_seconds:.1f} ms = "
        f"set-up {1e3 * times.setup_seconds:.1f} ms + "
        f"{case.job.n_iterations} iterations of {1e3 * times.iteration_seconds:.3f} ms"
    )


def format_kernel_table(events, max_kernels):
    """Format a row for each of the `max_kernels` slowest names, the others, and all events."""
    if not events:
        return "The profiler recorded no device events."
    events_by_name = defaultdict(list)
    for event in events:
        events_by_name[event.name[:MAX_NAME_LENGTH]].append(event)
    groups = sorted(events_by_name.items(), key=lambda item: -sum(e.seconds for e in item[1]))
    rows = groups[:max_kernels]
    if other_events := [event for _, group in groups[max_kernels:] for event in group]:
        rows.append(("Others", other_events))
    origin_seconds = min(event.start_seconds for event in events)
    lines = [
        "| Kernel | Launches | Total (ms) | Mean (µs) | First start (ms) |",
        "| --- | ---: | ---: | ---: | ---: |",
    ]
    for name, group in [*rows, ("All", events)]:
        seconds = sum(event.seconds for event in group)
        start_seconds = min(event.start_seconds for event in group) - origin_seconds
        lines.append(
            f"| {name} | {len(group)} | {1e3 * seconds:.2f} | {1e6 * seconds / len(group):.1f} "
            f"| {1e3 * start_seconds:.1f} |"
        )
    return "\n".join(lines)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=DEFAULT_CASES, help="substrings of benchmark case names"
    )
    parser.add_argument("--kernels", type=int, default=16, help="the number of kernels to list")
    arguments = parser.parse_args(argv)
    cases = [
        case
        for case in select_cases(arguments.only)
        if case.operation == "fit" and case.job.n_iterations
    ]
    if not cases:
        parser.error(f"no fit with a fixed iteration count matches {arguments.only}")
    # All timing comes first, because CUPTI slows launches even after a profile has ended.
    summaries = {}
    for case in cases:
        summaries[case] = format_times(case, measure_fit_times(case))
        print(summaries[case], flush=True)
    for case in cases:
        table = format_kernel_table(trace_fit(case), arguments.kernels)
        print(f"\n{summaries[case]}\n\n{table}", flush=True)


if __name__ == "__main__":
    main()
