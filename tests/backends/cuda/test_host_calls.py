"""The boosting loop stays on the device: the host seldom synchronizes, and issues few calls."""

import pytest

from tests.emulator import host_calls
from tests.emulator.fit_cases import CASES
from tests.helpers import assert_same_model

MAX_SYNCHRONIZATIONS_PER_ITERATION = 1 / 16
MAX_HOST_CALLS_PER_ITERATION = 4


@pytest.mark.parametrize("name", CASES)
def test_iteration_is_within_the_call_limits_and_matches_the_cpu(device_log, name):
    counts, model = host_calls.count_case_calls(CASES[name])
    assert_same_model(model, CASES[name].fit(host_calls.LONG_FIT_ITERATIONS, "cpu"))
    assert counts.synchronizations <= MAX_SYNCHRONIZATIONS_PER_ITERATION, counts
    assert 0 < counts.host_calls <= MAX_HOST_CALLS_PER_ITERATION, counts
