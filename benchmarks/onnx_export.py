"""Time the export to ONNX, and ONNX Runtime's predictions against `predict`."""

import argparse
from timeit import repeat

import numpy as np
import onnxruntime

from arrayboost import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from benchmarks.datasets import make_synthetic

HEADINGS = (
    *("Dataset", "Model", "Export, ms", "Size, MB", "Session, ms"),
    *("Test rows: ours, ms", "ONNX, ms", "One row: ours, ms", "ONNX, ms", "Max difference"),
)


def parse_arguments(argv):
    parser = argparse.ArgumentParser("python -m benchmarks.onnx_export", description=__doc__)
    parser.add_argument(
        "--shapes",
        nargs="+",
        default=["40000x28", "20000x28x10"],
        help="ROWSxFEATURES or ROWSxFEATURESxCLASSES; ROWS / 4 test rows are predicted",
    )
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the minimum time is reported")
    return parser.parse_args(argv)


def create_estimators(arguments):
    params = {"n_estimators": arguments.iterations, "n_jobs": arguments.threads, "random_state": 0}
    return {
        "boosting": GradientBoostingClassifier(learning_rate=0.1, max_depth=6, **params),
        "adaboost": AdaBoostClassifier(**params),
        "forest": RandomForestClassifier(**params),
    }


def measure_export(model, X, arguments):
    def measure_milliseconds(function):
        return 1000 * min(repeat(function, number=1, repeat=arguments.repeats))

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    # Idle threads that spin would compete with the next measurement for cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    exported = model.to_onnx().SerializeToString()
    session = onnxruntime.InferenceSession(exported, options)
    max_difference = np.abs(
        session.run(["probabilities"], {"X": X})[0] - model.predict_proba(X)
    ).max()
    measurements = [
        measure_milliseconds(model.to_onnx),
        len(exported) / 1e6,
        measure_milliseconds(lambda: onnxruntime.InferenceSession(exported, options)),
        measure_milliseconds(lambda: model.predict(X)),
        measure_milliseconds(lambda: session.run(["label"], {"X": X})),
        measure_milliseconds(lambda: model.predict(X[:1])),
        measure_milliseconds(lambda: session.run(["label"], {"X": X[:1]})),
    ]
    return [*(f"{value:.2f}" for value in measurements), f"{max_difference:.0e}"]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(argv=None):
    arguments = parse_arguments(argv)
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    for data in map(make_synthetic, arguments.shapes):
        for name, model in create_estimators(arguments).items():
            print_row(
                data.name, name, *measure_export(model.fit(data.X, data.y), data.X_test, arguments)
            )


if __name__ == "__main__":
    main()
