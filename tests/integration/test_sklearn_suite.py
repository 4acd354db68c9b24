"""scikit-learn's ensemble tests, run on arrayboost's estimators.

A test may fail only if it uses scikit-learn's private API or depends on a documented difference.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = "weight_boosting", "gradient_boosting", "forest"
USES_PRIVATE_API = """
    backend_respected class_weights_forest forest_multioutput_integral_regression_target
    check_inputs_predict_stages
    huber_overfit max_feature_regression max_samples_geq_one memory_layout min_samples_split
    mse_criterion_object_segfault_smoke_test oob_not_computed_twice validate_y_class_weight
"""
DOCUMENTED_DIFFERENCES = {
    "Defaults": """
        squared_error_exact_backward_compat binomial_error_exact_backward_compat
        multinomial_error_exact_backward_compat
    """,
    "AdaBoost's scores": "adaboost_decision_function sample_weights_infinite",
    "Early stopping": """
        gradient_boosting_validation_fraction early_stopping_stratified early_stopping_n_classes
        oob_multilcass_iris
    """,
    "Random numbers": "oob_improvement",
    "One class": "oneclass_adaboost_proba",
    "Progress": "verbose_output more_verbose_output",
    "Messages": """
        adaboost_classifier_sample_weight_error single_class_with_sample_weight shape_y
        invalid_categorical no_sparse_with_categorical raise_if_init_has_no_predict_proba
        poisson_y_positive_check max_samples_bootstrap forest_y_sparse friedman_mse_deprecation
    """,
    "Several outputs": """
        forest_classifier_oob classifier_error_oob_score_multiclass_multioutput multioutput
        multioutput_string classes_shape sparse_input class_weight_errors
        class_weight_balanced_and_bootstrap_multi_output
    """,
    "Absent": "monitor_early_stopping criterion_param_deprecation estimators_samples",
    "Categories": """
        fit_categorical_raw_labels_are_reencoded categorical_from_dtype_propagated_to_trees
        categorical_absolute_error_unsupported warm_start_with_categorical_features_raises
    """,
}
KNOWN_FAILURES = " ".join([USES_PRIVATE_API, *DOCUMENTED_DIFFERENCES.values()]).split()


@pytest.mark.parametrize(
    ("selection_options", "min_passed"),
    [
        (["--one-case", f"--omit={' '.join(KNOWN_FAILURES)}"], 90),
        pytest.param([], 200, marks=pytest.mark.exhaustive),
    ],
    ids=["one case each", "all cases"],
)
def test_sklearn_tests_pass_except_for_known_failures(tmp_path, selection_options, min_passed):
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = {ROOT}\n")
    modules = [f"sklearn.ensemble.tests.test_{name}" for name in MODULES]
    options = [
        "-p",
        "tests.integration.rebinding",
        "-c",
        "pytest.ini",
        "--tb=no",
        "-rfEp",
        "--pyargs",
    ]
    command = [sys.executable, "-m", "pytest", *selection_options, *options, *modules]
    output = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True).stdout
    passed, failed = (
        re.findall(rf"(?m)^{outcome} \S*::test_(\w+)", output)
        for outcome in ("PASSED", "(?:FAILED|ERROR)")
    )
    print(f"{len(passed)} of {len(passed) + len(failed)} cases pass")
    assert len(passed) >= max(min_passed, 0.7 * (len(passed) + len(failed))), output[-2000:]
    assert not set(failed) - set(KNOWN_FAILURES)


def test_the_differences_are_documented():
    page = (ROOT / "docs" / "scikit-learn.md").read_text("utf-8")
    assert [name for name in DOCUMENTED_DIFFERENCES if f"| {name} |" not in page] == []
