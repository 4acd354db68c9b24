"""Time `explain`, the export to Treelite and `trees_to_dataframe` beside XGBoost and LightGBM."""

import argparse
from time import process_time

import lightgbm
import shap
import treelite
import xgboost

from arrayboost import GradientBoostingClassifier
from benchmarks import datasets


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.explanations", description=__doc__)
    parser.add_argument("--shape", default="20000x28", help="ROWSxFEATURES[xCLASSES] to train on")
    parser.add_argument("--rows", type=int, default=500, help="to explain")
    parser.add_argument("--interaction-rows", type=int, default=20)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="the minimum time is reported")
    return parser.parse_args()


def measure_min_cpu_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = process_time()
        function()
        times.append(process_time() - start)
    return min(times)


def list_tasks(ours, xgboost_model, lightgbm_model, X, n_interaction_rows):
    """Return each task's function for arrayboost, XGBoost and LightGBM."""
    boosters = xgboost_model.get_booster(), lightgbm_model.booster_
    explainers = [shap.TreeExplainer(model) for model in (ours.to_treelite(), *boosters)]
    return {
        f"Explanation of {len(X):,} rows": [
            lambda explain=explain: explain(X) for explain in (ours.explain, *explainers[1:])
        ],
        f"Interaction values of {n_interaction_rows:,} rows": [
            lambda explainer=explainer: explainer.shap_interaction_values(X[:n_interaction_rows])
            for explainer in explainers
        ],
        "Export to Treelite": [
            ours.to_treelite,
            lambda: treelite.frontend.from_xgboost(boosters[0]),
            lambda: treelite.frontend.from_lightgbm(boosters[1]),
        ],
        "trees_to_dataframe": [model.trees_to_dataframe for model in (ours, *boosters)],
    }


def main():
    arguments = parse_arguments()
    data, depth = datasets.make_synthetic(arguments.shape), arguments.depth
    common = {"n_estimators": arguments.iterations, "max_depth": depth, "learning_rate": 0.1}
    models = [
        GradientBoostingClassifier(n_jobs=1, **common),
        xgboost.XGBClassifier(n_jobs=1, min_child_weight=0, **common),
        lightgbm.LGBMClassifier(
            n_jobs=1, num_leaves=2**depth, min_child_samples=1, reg_lambda=1, verbose=-1, **common
        ),
    ]
    for model in models:
        model.fit(data.X, data.y)
    tasks = list_tasks(*models, data.X_test[: arguments.rows], arguments.interaction_rows)
    print(f"{data.name}, {arguments.iterations} iterations of depth {depth}; CPU time in ms")
    print("| Task | arrayboost | XGBoost | LightGBM |\n| --- | ---: | ---: | ---: |")
    node_counts = [f"{len(build_frame()):,}" for build_frame in tasks["trees_to_dataframe"]]
    print(f"| Nodes | {' | '.join(node_counts)} |")
    for name, functions in tasks.items():
        seconds = [measure_min_cpu_seconds(function, arguments.repeats) for function in functions]
        print(f"| {name} | {' | '.join(f'{s * 1e3:,.1f}' for s in seconds)} |", flush=True)


if __name__ == "__main__":
    main()
