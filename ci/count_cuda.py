"""Count gradient boosting's launches, transfers, memory traffic and registers, without a GPU.

docs/development.md explains the tables.
Run it from the repository's root as `python -m ci.count_cuda`. It needs g++ and NVRTC.
"""

import argparse
import json
import re
from collections import defaultdict
from unittest.mock import patch

import numpy as np

from arrayboost.backends.cuda import launcher
from tests import emulator
from tests.emulator import host_calls, kernels, runtime
from tests.emulator.fit_cases import CASES
from tests.helpers import make_dataset, make_labels
from tests.nvrtc import get_register_usage

TABLES = ("calls", "traffic", "registers")
HISTOGRAM_KERNEL_PATTERN = re.compile("histogram|prefix_sums|find_")


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n| --- |" + " ---: |" * (len(header) - 1))
    for name, *values in rows:
        formatted = (f"{n:,.2f}" if isinstance(n, float) else f"{n:,}" for n in values)
        print(f"| {name} | " + " | ".join(formatted) + " |")


def count_cases(names):
    return {name: host_calls.count_case_calls(CASES[name])[0] for name in names}


def print_json(counts_by_case):
    summary = {
        name: {"synchronizations": counts.synchronizations, "host_calls": counts.host_calls}
        for name, counts in counts_by_case.items()
    }
    print(json.dumps(summary, indent=2))


def print_host_calls(counts_by_case, X):
    rows = {f"{name}, per iteration": counts for name, counts in counts_by_case.items()}
    rows["Binning"] = host_calls.count_binning_calls(X)
    print_table(
        ["Case", "Host calls", *host_calls.FIELD_TITLES],
        ((name, counts.host_calls, *counts) for name, counts in rows.items()),
    )


def measure_iteration_traffic(X, y):
    """Return each kernel's launch count and `Traffic` fields, for one iteration of depth 6.

    They are the difference between fits of 3 and 2 iterations, so that work that only the first or
    the last iteration does cancels.
    """
    totals, traffic = defaultdict(lambda: np.zeros(5, np.int64)), []
    with patch.object(kernels.RawModule, "traffic", traffic):
        launcher.clear_kernel_cache()
        for n_iterations, sign in ((2, -1), (3, 1)):
            traffic.clear()
            host_calls.fit_classifier(X, y, n_iterations)
            for kernel, *values in traffic:
                totals[kernel] += sign * np.array([1, *values])
    launcher.clear_kernel_cache()
    return {kernel: total for kernel, total in totals.items() if total.any()}


def print_traffic(X, y):
    traffic = measure_iteration_traffic(X, y)
    non_histogram_total = sum(
        total for kernel, total in traffic.items() if not HISTOGRAM_KERNEL_PATTERN.search(kernel)
    )
    totals = {f"`{kernel}`": total for kernel, total in traffic.items()}
    totals |= {"All": sum(traffic.values()), "All but the histogram kernels": non_histogram_total}
    rows = (
        (name, int(total[0]), *total[1:3] / len(y), *total[3:].tolist())
        for name, total in totals.items()
    )
    titles = "Bytes read per row", "Bytes written per row", "Shared requests", "Bank conflicts"
    print_table(["Kernel", "Launches", *titles], rows)
    bytes_per_row = non_histogram_total[1:3].sum() / len(y)
    print(f"\nBytes per row, apart from the histogram kernels: {bytes_per_row:.1f}")


def print_registers(architecture):
    usage = get_register_usage(launcher.read_cuda_source(), architecture)
    rows = ((f"`{name}`", *usage[name]) for name in sorted(usage))
    print_table([f"Kernel, for sm_{architecture}", "Registers", "Bytes spilled"], rows)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--json", action="store_true", help="print only synchronizations and host calls, as JSON"
    )
    output.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, default=100_000, help="for traffic and binning")
    parser.add_argument("--features", type=int, default=28)
    parser.add_argument(
        "--processors", type=int, default=132, help="multiprocessors; an H100 has 132"
    )
    parser.add_argument("--architecture", type=int, default=90)
    arguments = parser.parse_args(argv)
    emulator.install()
    # The cases keep the emulator's default multiprocessor count, as in the tests: it is faster.
    counts_by_case = count_cases(arguments.cases) if "calls" in arguments.tables else {}
    if arguments.json:
        print_json(counts_by_case)
        return
    runtime.Device.attributes["MultiProcessorCount"] = arguments.processors
    launcher._count_multiprocessors.cache_clear()
    X, signal = make_dataset(arguments.rows, arguments.features)
    X, y = emulator.arrays.asarray(X, np.float32), emulator.arrays.asarray(make_labels(signal))
    if "calls" in arguments.tables:
        print_host_calls(counts_by_case, X)
    if "traffic" in arguments.tables:
        print_traffic(X, y)
    if "registers" in arguments.tables:
        print_registers(arguments.architecture)


if __name__ == "__main__":
    main()
