"""The scalar math that all backends share."""

import numpy as np
import pytest

from arrayboost.arrays import to_host
from arrayboost.backends.common import hashing, portable_math
from arrayboost.backends.selection import select_backend
from arrayboost.data.matrix import InputMatrix


def test_exp_is_accurate_and_identical_on_every_backend(to_backend, rng):
    x = np.r_[rng.uniform(-700, 700, 500), rng.normal(size=500)]
    with select_backend("auto", 1, InputMatrix(to_backend(x[:, None]))) as backend:
        result = to_host(backend.exp(to_backend(x)))
    np.testing.assert_array_equal(result, portable_math.exp(x))
    np.testing.assert_allclose(result, np.exp(x), rtol=1e-15)


def test_hash_random_is_uniform_and_uncorrelated_between_seeds():
    first, second = (
        hashing.hash_random(hashing.hash_random(7, seed), np.arange(100_000)) / 2**32
        for seed in (0, 1)
    )
    np.testing.assert_allclose(np.histogram(first, 10, (0, 1))[0], 10_000, rtol=0.04)
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0, abs=0.01)
    assert np.corrcoef(first[1:], first[:-1])[0, 1] == pytest.approx(0, abs=0.01)


def test_python_scalars_give_the_same_bits_as_arrays(rng):
    x = np.concatenate([rng.normal(size=200) * 10.0 ** rng.integers(-9, 4, 200), [0.0, 1.0]])
    assert [portable_math.exp(value) for value in x.tolist()] == portable_math.exp(x).tolist()
    assert [portable_math.log(value) for value in x.tolist()] == portable_math.log(x).tolist()
