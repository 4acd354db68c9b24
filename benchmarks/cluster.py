"""Compare single-threaded Dask workers with as many local threads, and with `xgboost.dask`.

Partitions are on the workers before timing starts. Fit times include binning.
"""

import argparse
import time

import dask.array as da
import numpy as np
import xgboost.dask
from distributed import Client, LocalCluster, wait
from sklearn.base import clone
from sklearn.metrics import log_loss

from arrayboost import GradientBoostingClassifier, RandomForestClassifier
from arrayboost.distributed.transport import DaskTransport
from benchmarks import datasets
from benchmarks.jobs import Job
from benchmarks.libraries import LIBRARIES

PARTITIONS_PER_WORKER = 4


def scatter_array(client, array):
    workers = sorted(client.nthreads())
    blocks = []
    for index, rows in enumerate(np.array_split(array, PARTITIONS_PER_WORKER * len(workers))):
        future = client.scatter(rows, workers=[workers[index % len(workers)]], hash=False)
        blocks.append(da.from_delayed(future, rows.shape, rows.dtype))
    collection = da.concatenate(blocks).persist()
    wait(collection)
    return collection


def time_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def install_traffic_counter():
    """Patch this worker's transport to count the messages and bytes that it sends."""
    DaskTransport.traffic, serialize_frames = np.zeros(2), DaskTransport.serialize_frames

    def serialize_and_count(value):
        frames = serialize_frames(value)
        DaskTransport.traffic += 1, sum(map(len, frames))
        return frames

    DaskTransport.serialize_frames = staticmethod(serialize_and_count)


def measure_traffic(client, model, X, y, n_iterations):
    """Return the maximum message count and byte count that any worker sends in a fit."""
    before = client.run(lambda: DaskTransport.traffic)
    clone(model).set_params(n_estimators=n_iterations).fit(X, y)
    after = client.run(lambda: DaskTransport.traffic)
    return np.max([after[worker] - before[worker] for worker in after], axis=0)


def compare_times(client, data, X, y, job, repeats):
    arrayboost_model, xgboost_model = (
        LIBRARIES[name].create_estimator(job) for name in ("arrayboost", "xgboost")
    )
    params = {
        name: value for name, value in xgboost_model.get_params().items() if value is not None
    }
    fits = {
        "arrayboost, local threads": (arrayboost_model, data.X, data.y),
        "arrayboost, workers": (clone(arrayboost_model).set_params(n_jobs=1), X, y),
        "xgboost.dask, workers": (xgboost.dask.DaskXGBClassifier(**params | {"n_jobs": 1}), X, y),
    }
    for model, *rows in fits.values():
        clone(model).set_params(n_estimators=2).fit(*rows)
    times = np.min([[time_fit(*fit) for fit in fits.values()] for _ in range(repeats)], 0)
    print("| Fit | Seconds | Over local threads | Test loss |\n| --- | ---: | ---: | ---: |")
    probabilities = []
    for (name, (model, *_)), seconds in zip(fits.items(), times, strict=True):
        probabilities.append(model.predict_proba(scatter_array(client, data.X_test)).compute())
        loss = log_loss(data.y_test, probabilities[-1])
        print(f"| {name} | {seconds:.2f} | {seconds / times[0]:.2f} | {loss:.5f} |")
    print(f"\nLocal and distributed predictions are equal: {np.array_equal(*probabilities[:2])}.\n")


def report_traffic(client, X, y, name_filter):
    client.run(install_traffic_counter)
    print("| Trees | Setup (MB) | Messages per tree | Sent per tree (MB) |")
    print("| --- | ---: | ---: | ---: |")
    for name, model, n_iterations in (
        ("boosted, depth 6", GradientBoostingClassifier(learning_rate=0.1), 21),
        ("forest, unlimited depth", RandomForestClassifier(random_state=0), 2),
    ):
        if name_filter not in name:
            continue
        single_tree_traffic, total_traffic = (
            measure_traffic(client, model, X, y, count) for count in (1, n_iterations)
        )
        n_messages, n_bytes = (total_traffic - single_tree_traffic) / (n_iterations - 1)
        setup_megabytes = (single_tree_traffic[1] - n_bytes) / 1e6
        print(f"| {name} | {setup_megabytes:.1f} | {n_messages:.0f} | {n_bytes / 1e6:.2f} |")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--shape", default="4000000x28")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=2, help="0 measures only the traffic")
    parser.add_argument("--traffic", choices=["boosted", "forest", ""], default="")
    arguments = parser.parse_args()
    data = datasets.make_synthetic(arguments.shape)
    job = Job("boosting", arguments.iterations, 6, arguments.workers, "cpu", None).configure_for(
        data
    )
    with (
        LocalCluster(
            n_workers=arguments.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        X, y = scatter_array(client, data.X), scatter_array(client, data.y)
        if arguments.repeats:
            compare_times(client, data, X, y, job, arguments.repeats)
        report_traffic(client, X, y, arguments.traffic)


if __name__ == "__main__":
    main()
