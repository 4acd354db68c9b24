"""Huber test loss beside peers that use the same rule for delta, and one that fixes it.

arrayboost and scikit-learn set each iteration's delta to a quantile of the absolute residuals.
LightGBM's own objective keeps the first delta, at which the test loss is also computed. That delta
soon exceeds nearly every residual, so the objective becomes the squared error, which converges
faster on clean data. The adaptive LightGBM gets arrayboost's rule as a custom objective.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import datasets, libraries
from benchmarks.jobs import ALPHA, Job

JOB = Job("boosting", n_iterations=100, depth=6, threads=1, device="cpu", loss="huber")
HEADER = """\
| Table | Ours ÷ scikit-learn | Ours ÷ LightGBM, adaptive δ | Ours ÷ LightGBM, fixed δ |
| --- | ---: | ---: | ---: |"""


def compute_adaptive_derivatives(y, predictions):
    residuals = predictions - y
    delta = np.quantile(np.abs(residuals), ALPHA)
    return np.clip(residuals, -delta, delta), np.ones(len(y))


def measure_test_loss(model, job, data):
    # A custom objective starts from 0, so every library gets centered targets.
    median = np.median(data.y)
    predictions = model.fit(data.X, data.y - median).predict(data.X_test) + median
    return job.compute_test_loss(data, predictions)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.huber", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a directory of Parquet files")
    print(HEADER)
    for path in sorted(parser.parse_args().data.glob("*.parquet")):
        data = datasets.load_parquet(path)
        if not (job := JOB.configure_for(data)):
            continue
        # scikit-learn's GradientBoostingRegressor rejects missing values.
        data = data._replace(X=np.nan_to_num(data.X), X_test=np.nan_to_num(data.X_test))
        peers = (
            libraries.create_scikit_learn(job),
            libraries.create_lightgbm(job).set_params(objective=compute_adaptive_derivatives),
            libraries.create_lightgbm(job),
        )
        loss = measure_test_loss(libraries.create_arrayboost(job), job, data)
        ratios = (f"{loss / measure_test_loss(peer, job, data):.3f}" for peer in peers)
        print(f"| {data.name} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
