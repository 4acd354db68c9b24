"""Compare a large fit with the lower bound from its additions and memory traffic."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numba
import numpy as np

from arrayboost.backends.common.node_format import get_left_child
from arrayboost.backends.cpu.threading.pool import ThreadPool
from benchmarks import datasets
from benchmarks.jobs import Job
from benchmarks.libraries import create_arrayboost


@numba.njit(nogil=True)
def _update_histogram(bins, histogram):
    for i in range(len(bins)):
        for feature in range(4):
            histogram[feature, bins[i, feature]] += i


@numba.njit(nogil=True)
def _sum_words(words):
    return words.sum()


def measure_min_seconds(n_threads, work, make_arguments):
    """Return the fastest of 20 runs in which every thread calls `work` on separate arrays."""
    arguments, times = [make_arguments() for _ in range(n_threads)], []
    with ThreadPoolExecutor(n_threads) as pool:
        for _ in range(20):
            start = time.perf_counter()
            list(pool.map(lambda thread_arguments: work(*thread_arguments), arguments))
            times.append(time.perf_counter() - start)
    return min(times)


def measure_unit_costs(n_threads):
    """Return the seconds per histogram update in the L1 cache, and per byte read from memory."""
    bins = np.random.default_rng(0).integers(0, 256, (1 << 22, 4), np.uint8)
    update_seconds = measure_min_seconds(
        n_threads, _update_histogram, lambda: (bins, np.zeros((4, 264), np.int64))
    )
    read_seconds = measure_min_seconds(n_threads, _sum_words, lambda: (np.ones(1 << 24, np.int64),))
    return update_seconds / bins.size / n_threads, read_seconds / (8 << 24) / n_threads


def count_processed_rows(model, n_rows, depth):
    """Return how many rows the trees accumulated into histograms, and how many they partitioned."""
    (nodes, _, offsets, _), covers = model.model_.ensemble.trees, model.model_.ensemble.covers
    roots = level = offsets[:-1]
    n_accumulated, n_partitioned = len(roots), 0.0
    for _ in range(depth - 1):
        is_split = nodes[level] != 0
        roots, level = roots[is_split], level[is_split]
        left_children = roots + get_left_child(nodes[level])
        n_accumulated += np.minimum(covers[left_children], covers[left_children + 1]).sum()
        n_partitioned += covers[level].sum()
        roots, level = np.tile(roots, 2), np.concatenate([left_children, left_children + 1])
    return n_accumulated * n_rows, n_partitioned * n_rows


def estimate_min_work(model, X, job):
    """Return each stage's histogram updates, and the bytes that it must read or write."""
    (n_rows, n_features), n_row_iterations = X.shape, len(X) * job.n_iterations
    n_accumulated, n_partitioned = count_processed_rows(model, n_rows, job.depth)
    # A target or a leaf takes 4 bytes, a raw prediction 8, and statistics 16, or 4 once quantized.
    return {
        "binning": (0, X.nbytes + 2 * X.size),
        "gradients": (0, n_row_iterations * (4 + 8 + 16 + 4)),
        "histograms and search": (n_accumulated * n_features, n_accumulated * (n_features + 4 + 4)),
        "row partitioning": (0, n_partitioned * (4 + 1 + 4)),
        "leaves": (n_row_iterations, n_row_iterations * (4 + 16 + 8 + 8)),
        "training loss": (0, n_row_iterations * (4 + 8)),
    }


def time_fit(model, data):
    """Return the seconds of a fit, and those that it spends outside the thread pool's calls."""
    pool_times = []

    def wrap_with_timer(method):
        def run_timed(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            pool_times.append(time.perf_counter() - start)
            return result

        return run_timed

    names = "parallel_for", "run_with_workers"
    methods = {name: wrap_with_timer(getattr(ThreadPool, name)) for name in names}
    with patch.multiple(ThreadPool, **methods):
        start = time.perf_counter()
        model.fit(data.X, data.y)
        seconds = time.perf_counter() - start
    return seconds, seconds - sum(pool_times)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.floor", description=__doc__)
    parser.add_argument("--shape", default="1000000x28", help="ROWSxFEATURES")
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2, choices=range(2, 1025), metavar="N")
    arguments = parser.parse_args()
    data = datasets.make_synthetic(arguments.shape)
    job = Job("boosting", arguments.iterations, 6, arguments.threads, "cpu").configure_for(data)
    create_arrayboost(job._replace(n_iterations=3)).fit(data.X, data.y)
    model = create_arrayboost(job)
    seconds, serial = min(time_fit(model, data) for _ in range(2))
    per_update, per_byte = measure_unit_costs(job.threads)
    print(f"An update takes each thread {per_update * job.threads * 1e9:.2f} ns.", end=" ")
    print(f"Together they read {1e-9 / per_byte:.1f} GB/s.\n")
    print("| Stage | Floor (s) |\n| --- | ---: |")
    work = estimate_min_work(model, data.X, job).items()
    floors = {
        stage: n_updates * per_update + n_bytes * per_byte for stage, (n_updates, n_bytes) in work
    }
    for stage, floor in floors.items():
        print(f"| {stage} | {floor:.3f} |")
    ratio, work_seconds = seconds / sum(floors.values()), serial + (seconds - serial) * job.threads
    print(f"\nThe fit takes {seconds:.3f} s, which is {ratio:.1f} times the floor.")
    print(f"Serial share outside the kernels: {serial / work_seconds:.1%} of the work,", end=" ")
    print(f"and {serial / seconds:.1%} of the time on {job.threads} threads.")


if __name__ == "__main__":
    main()
