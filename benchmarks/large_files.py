"""Train from Parquet files that exceed a memory cap, beside XGBoost's `QuantileDMatrix`.

The cap is half the size of the files' floats. Each fit runs in its own process, and one of ours is
killed if its resident memory exceeds the cap. XGBoost has no cap.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

HEADINGS = ("Library", "Fit, s", "CPU, s", "Peak memory, MB", "Test RMSE", "XGBoost's time / this")
ROWS_PER_GROUP, GROUPS_PER_FILE, TEST_ROWS = 25_000, 10, 20_000
POLL_INTERVAL_SECONDS = 0.05


def parse_arguments(argv):
    parser = argparse.ArgumentParser("python -m benchmarks.large_files", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--features", type=int, default=250)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--libraries", nargs="+", choices=FIT_FUNCTIONS, default=[*FIT_FUNCTIONS])
    parser.add_argument("--directory", help="where to create the temporary files")
    return parser.parse_args(argv)


def make_table(row_count, feature_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((feature_count, row_count))
    y = 10 * np.sin(np.pi * X[0] * X[1]) + 10 * X[2] + 5 * X[-1] + rng.normal(size=row_count)
    return pa.table({f"x{index}": values for index, values in enumerate(X)} | {"y": y})


def write_files(directory, row_count, feature_count):
    directory.mkdir()
    starts, schema = range(0, row_count, ROWS_PER_GROUP), make_table(1, feature_count, 0).schema
    for index in range(0, len(starts), GROUPS_PER_FILE):
        path = directory / f"{index:06}.parquet"
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for start in starts[index : index + GROUPS_PER_FILE]:
                group_size = min(ROWS_PER_GROUP, row_count - start)
                writer.write_table(make_table(group_size, feature_count, 1 + start))


def convert_to_arrays(batch):
    """Return X and y in the form that XGBoost reads fastest."""
    return np.asarray(batch.drop_columns("y").to_tensor()), batch["y"].to_numpy()


def fit_arrayboost(source, arguments):
    from arrayboost import GradientBoostingRegressor

    params = {"n_estimators": arguments.iterations, "learning_rate": 0.3, "max_depth": 6}
    model = GradientBoostingRegressor(n_jobs=arguments.threads, verbose=0, **params)
    return model.fit(source, "y").predict


def fit_from_dataset(directory, arguments):
    return fit_arrayboost(ds.dataset(directory), arguments)


def fit_from_lazy_frame(directory, arguments):
    import polars as pl

    return fit_arrayboost(pl.scan_parquet(directory), arguments)


def fit_xgboost(directory, arguments):
    import xgboost

    class ParquetIterator(xgboost.DataIter):
        def reset(self):
            files = map(pq.ParquetFile, sorted(directory.iterdir()))
            self.batches = (batch for file in files for batch in file.iter_batches())

        def next(self, input_data):
            if (batch := next(self.batches, None)) is not None:
                X, y = convert_to_arrays(batch)
                input_data(data=X, label=y)
            return batch is not None

    iterator = ParquetIterator()
    iterator.reset()
    matrix = xgboost.QuantileDMatrix(iterator, max_bin=255, nthread=arguments.threads)
    params = {"max_depth": 6, "eta": 0.3, "max_bin": 255, "nthread": arguments.threads}
    booster = xgboost.train(params, matrix, arguments.iterations)
    return lambda batch: booster.inplace_predict(convert_to_arrays(batch)[0])


FIT_FUNCTIONS = {
    "xgboost": fit_xgboost,
    "arrayboost-arrow": fit_from_dataset,
    "arrayboost-polars": fit_from_lazy_frame,
}


def measure_fit(library, root, arguments, connection):
    """Send the wall time, CPU time, peak resident bytes and test RMSE."""
    FIT_FUNCTIONS[library](root / "warm-up", arguments)
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    predict = FIT_FUNCTIONS[library](root / "training", arguments)
    times = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    [batch] = make_table(TEST_ROWS, arguments.features, 0).to_batches()
    rmse = np.sqrt(np.mean((predict(batch) - batch["y"].to_numpy()) ** 2))
    connection.send((*times, peak_bytes, rmse))


def run_with_memory_cap(max_bytes, *arguments):
    """Return the result of `measure_fit`, or None if its process exceeded `max_bytes`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=measure_fit, args=(*arguments, sender))
    process.start()
    sender.close()
    try:
        while not receiver.poll(POLL_INTERVAL_SECONDS):
            if psutil.Process(process.pid).memory_info().rss > max_bytes:
                return None
        return receiver.recv()
    finally:
        process.kill()
        process.join()


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(argv=None):
    arguments = parse_arguments(argv)
    float_bytes, peer_time = 8 * arguments.rows * arguments.features, np.nan
    print(f"Floats: {float_bytes / 1e6:,.0f} MB. Memory cap: {float_bytes / 2e6:,.0f} MB.\n")
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    with TemporaryDirectory(dir=arguments.directory) as directory:
        root = Path(directory)
        write_files(root / "warm-up", TEST_ROWS, arguments.features)
        write_files(root / "training", arguments.rows, arguments.features)
        for library in arguments.libraries:
            max_bytes = np.inf if library == "xgboost" else float_bytes / 2
            if (result := run_with_memory_cap(max_bytes, library, root, arguments)) is None:
                print_row(library, "killed at the memory cap", *[""] * (len(HEADINGS) - 2))
                continue
            wall_time, cpu_time, peak_bytes, rmse = result
            peer_time = wall_time if library == "xgboost" else peer_time
            times = f"{wall_time:.1f}", f"{cpu_time:.1f}"
            ratio = f"{peer_time / wall_time:.2f}"
            print_row(library, *times, f"{peak_bytes / 1e6:,.0f}", f"{rmse:.3f}", ratio)


if __name__ == "__main__":
    main()
