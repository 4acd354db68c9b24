"""The estimators are shallow, documented, and keep their fitted state in two immutable objects."""

import inspect
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import arrayboost
from arrayboost.data.matrix import InputMatrix
from tests.helpers import ENSEMBLES, fit_clone, make_dataset, make_target

CLASSES = [getattr(arrayboost, name) for name in arrayboost.__all__]
every_class = pytest.mark.parametrize("cls", [cls for cls in CLASSES if hasattr(cls, "fit")])
X, SIGNAL = make_dataset(100)


def get_public_methods(cls):
    return {
        name: method
        for name, method in inspect.getmembers_static(cls, inspect.isfunction)
        if method.__module__.startswith("arrayboost.") and not name.startswith("_")
    }


@every_class
def test_mro_has_at_most_four_project_classes(cls):
    assert sum(base.__module__.startswith("arrayboost.") for base in cls.__mro__) <= 4


@every_class
def test_type_errors_name_the_public_class(cls):
    for name in get_public_methods(cls):
        with pytest.raises(TypeError, match=rf"^{cls.__name__}\.{name}\(\) got an unexpected"):
            getattr(cls(), name)(unknown_argument=0)


@every_class
def test_docstrings_describe_every_parameter(cls):
    for function in (cls, *get_public_methods(cls).values()):
        names = inspect.signature(function).parameters.keys() - {"self"}
        assert [name for name in names if f"\n{name} : " not in inspect.getdoc(function)] == []


@every_class
def test_fitted_attributes_are_documented_with_a_type(cls):
    for name, member in inspect.getmembers_static(cls, lambda m: isinstance(m, property)):
        if name.endswith("_") and not name.startswith("_"):
            type_description, separator, _ = member.__doc__.partition(": ")
            assert separator
            assert f"\n{name} : {type_description}\n" in cls.__doc__


@every_class
def test_unfitted_estimator_raises_not_fitted_error(cls, tmp_path):
    calls = {"to_onnx": (), "describe": (), "save": (tmp_path / "model",), "shap_values": (X,)}
    calls |= {"to_treelite": (), "trees_to_dataframe": (), "explain": (X,)}
    for name, arguments in calls.items():
        with pytest.raises(NotFittedError):
            getattr(cls(), name)(*arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("estimator", ENSEMBLES)
def test_fit_assigns_nothing_before_it_ends(estimator):
    def record_state(*arguments):
        states.append(dict(vars(estimator)))
        return 0.0

    estimator, states = clone(estimator), []
    if hasattr(estimator, "oob_score"):
        estimator.set_params(oob_score=record_state, n_estimators=30)
    options = {} if hasattr(estimator, "oob_score") else {"callbacks": [record_state]}
    expected = dict(vars(estimator))
    estimator.fit(X, make_target(estimator, SIGNAL), **options)
    assert states[-1] == expected


@pytest.mark.parametrize("estimator", ENSEMBLES)
def test_model_is_immutable_and_unchanged_by_a_warm_start(estimator):
    y = make_target(estimator, SIGNAL)
    estimator = fit_clone(estimator, X, y, warm_start=True, n_estimators=2)
    model, result = estimator.model_, estimator.fit_result_
    expected = getattr(estimator, "predict_proba", estimator.predict)(X)
    expected_history = result.history.to_dict()
    for frozen, name in ((model, "link"), (result, "seed")):
        with pytest.raises(FrozenInstanceError):
            setattr(frozen, name, None)
    estimator.set_params(n_estimators=4).fit(X, y)
    np.testing.assert_array_equal(model.predict(InputMatrix(X)), expected)
    np.testing.assert_equal(result.history.to_dict(), expected_history)
