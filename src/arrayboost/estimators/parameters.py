"""The catalog of estimator parameters, and the decorators that turn fields into parameters.

An estimator declares a parameter as a dataclass field with a default. Its type, constraints and
description come from `CATALOG`, unless the field gives them with `parameter`. Model files
store every field. A parameter that limits a tree is also a field of `TreeLimits`, which converts it
to `TreeParams`.
"""

import inspect
import textwrap
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from types import FunctionType
from typing import Any, NamedTuple, dataclass_transform

from arrayboost.estimators.peer_keywords import translate_peer_keywords
from arrayboost.model.fit_result import CUSTOM
from arrayboost.sklearn_compat import (
    HasMethods,
    Hidden,
    Interval,
    RealNotInt,
    StrOptions,
    set_parameter_constraints,
)
from arrayboost.training.tree_limits import TreeLimits

AUTO = "auto"
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
PROPER_FRACTION = Interval(RealNotInt, 0, 1, closed="neither")
FRACTION = Interval(RealNotInt, 0, 1, closed="right")
SAVED_CUSTOM_VALUE = Hidden(StrOptions({CUSTOM}))
"""What a model file stores for user code. `fit` asks for the real value."""


def allow_integers(minimum: int) -> Interval:
    return Interval(Integral, minimum, None, closed="left")


def allow_reals(minimum: float, maximum: float, closed: str = "both") -> Interval:
    return Interval(Real, minimum, maximum, closed=closed)


def allow_strings(*names: str) -> StrOptions:
    return StrOptions(set(names))


class ParameterSpec(NamedTuple):
    type_description: str
    constraints: list[Any]
    """In the form of scikit-learn's parameter validation."""
    description: str


CATALOG = {
    # Every estimator
    "max_bins": ParameterSpec(
        "int",
        [Interval(Integral, 2, 4095, closed="both")],
        "The maximum number of bins per feature, from 2 to 4,095. Missing values get one more. "
        "Every 254 cost as much time and memory as another column.",
    ),
    "categorical_features": ParameterSpec(
        'array-like, "from_dtype" or None',
        ["array-like", allow_strings("from_dtype"), None],
        "Columns to treat as unordered categories, whatever their data type: indices, names or a "
        "boolean mask. A data frame's other text and categorical columns are encoded according to "
        "their values.",
    ),
    "random_state": ParameterSpec(
        "int, RandomState instance or None", ["random_state"], "Seeds every random choice."
    ),
    "n_jobs": ParameterSpec(
        "int or None",
        [allow_integers(1), Interval(Integral, None, -1, closed="right"), None],
        "The maximum number of CPU threads. -1 means every core that the process may use; None "
        "also obeys ``OMP_NUM_THREADS`` and threadpoolctl. On a cluster, both mean each worker's "
        "threads.",
    ),
    "device": ParameterSpec(
        "str",
        [str],
        '``"auto"`` computes on the device of ``X``. ``"cpu"``, ``"cuda"`` and ``"cuda:1"`` '
        "transfer the data.",
    ),
    # Trees
    "max_depth": ParameterSpec(
        "int or None",
        [allow_integers(1), None],
        "The maximum number of splits from the root to a leaf. None sets no limit.",
    ),
    "max_features": ParameterSpec(
        'int, float, {"sqrt", "log2"} or None',
        [allow_integers(1), FRACTION, allow_strings("sqrt", "log2"), None],
        "The number or fraction of features that are sampled at each node. None means all.",
    ),
    "max_leaf_nodes": ParameterSpec(
        "int or None",
        [allow_integers(2), None],
        "Grow trees best-first up to this many leaves, within ``max_depth``.",
    ),
    "min_samples_split": ParameterSpec(
        "int or float",
        [allow_integers(2), FRACTION],
        "The minimum number of rows in a node that is split, or the minimum fraction of all rows.",
    ),
    "min_samples_leaf": ParameterSpec(
        "int or float",
        [allow_integers(1), PROPER_FRACTION],
        "The minimum number of rows in a leaf, or the minimum fraction of all rows.",
    ),
    "min_weight_fraction_leaf": ParameterSpec(
        "float", [allow_reals(0, 0.5)], "The minimum fraction of a tree's total weight in a leaf."
    ),
    "min_impurity_decrease": ParameterSpec(
        "float", [NON_NEGATIVE], "The minimum gain of a split, per unit of a tree's total weight."
    ),
    "class_weight": ParameterSpec(
        'dict, "balanced" or None',
        [dict, allow_strings("balanced"), None],
        'Multiplies the weight of each class: ``{label: factor}``, or ``"balanced"`` to give '
        "imbalanced classes equal total weights.",
    ),
    # Ensembles
    "n_estimators": ParameterSpec(
        "int", [allow_integers(1)], "The maximum number of boosting iterations."
    ),
    "warm_start": ParameterSpec(
        "bool", ["boolean"], "Whether ``fit`` extends the fitted model up to ``n_estimators``."
    ),
    "verbose": ParameterSpec(
        "int, bool or None",
        ["verbose", None],
        "Whether to show progress bars. None shows them after 3 seconds, in a terminal or a "
        "notebook.",
    ),
    # Boosting
    "learning_rate": ParameterSpec("float", [POSITIVE], "Multiplies each tree's leaf values."),
    "n_iter_no_change": ParameterSpec(
        "int or None",
        [allow_integers(1), None],
        "Stop once this many iterations have not improved the validation score, and truncate the "
        "model to its best iteration. None disables early stopping.",
    ),
    "validation_fraction": ParameterSpec(
        "float",
        [PROPER_FRACTION],
        "The fraction of rows held out for early stopping, unless ``fit`` is given ``X_val``.",
    ),
    "tol": ParameterSpec(
        "float",
        [NON_NEGATIVE],
        "The minimum improvement for early stopping, as a fraction of the validation loss at the "
        "previous improvement.",
    ),
    # Gradient boosting
    "subsample": ParameterSpec(
        "float",
        [allow_reals(0, 1.0, "right")],
        "The probability that a row is sampled for an iteration.",
    ),
    "colsample_bytree": ParameterSpec(
        "float",
        [allow_reals(0, 1.0, "right")],
        "The fraction of the columns of ``X`` that is sampled for each tree, rounded down to at "
        "least one column. ``max_features`` then samples its fraction of their features.",
    ),
    "min_child_weight": ParameterSpec(
        "float",
        [NON_NEGATIVE],
        "The minimum sum of hessians in each child of a split, in XGBoost's units. For squared "
        "error and the robust losses, that is the sum of the sample weights.",
    ),
    "l1_regularization": ParameterSpec(
        "float",
        [NON_NEGATIVE],
        "The L1 penalty on leaf values, XGBoost's ``reg_alpha``. It moves a leaf's sum of "
        "gradients towards 0 by this much. Absolute error, quantile and Huber loss require 0.",
    ),
    "l2_regularization": ParameterSpec(
        "float",
        [NON_NEGATIVE],
        "Added to a leaf's sum of hessians, which shrinks the values of small leaves most.",
    ),
    "random_thresholds": ParameterSpec(
        "float",
        [allow_reals(0, 1.0)],
        "The fraction of a tree's levels whose nodes evaluate only 8 quantiles of each feature, "
        "from a random start, instead of every bin. It makes the model smoother.",
    ),
    "monotonic_cst": ParameterSpec(
        "array-like, dict or None",
        ["array-like", dict, None],
        "For each column, 1 if the raw prediction may only increase with it, -1 if it may only "
        "decrease, or 0; or a dict of those by name or index. With two classes, it applies to the "
        "probability of the second.",
    ),
    "interaction_cst": ParameterSpec(
        'sequence of collections, {"pairwise", "no_interactions"} or None',
        [list, tuple, allow_strings("pairwise", "no_interactions"), None],
        'Which columns may occur in the same branch: ``"pairwise"`` for any two, '
        '``"no_interactions"``, or groups of names or indices. Columns in no group form one more.',
    ),
    "multi_strategy": ParameterSpec(
        '{"one_output_per_tree", "multi_output_tree"}',
        [allow_strings("one_output_per_tree", "multi_output_tree")],
        "With several classes or outputs, whether an iteration grows a tree for each, or one tree "
        "whose leaves hold a value for each.",
    ),
    "linear_tree": ParameterSpec(
        "bool",
        ["boolean"],
        "Whether each leaf holds a ridge regression on the numeric features of its path, which "
        "follows a trend beyond the training range. It excludes ``monotonic_cst``.",
    ),
    "cv": ParameterSpec(
        "int, cross-validation splitter, list of (train, test) indices",
        [allow_integers(2), HasMethods(["split"]), list, SAVED_CUSTOM_VALUE],
        'The cross-validation that chooses the automatic parameters. ``"auto"`` uses ``X_val`` if '
        "it is given, and otherwise up to five folds. If ``n_estimators`` is set, it only "
        "determines ``cv_score_``.",
    ),
    "scoring": ParameterSpec(
        "str, scorer, Metric, list, dict or None",
        [str, callable, list, tuple, dict, None],
        'The metrics of ``evals_result_``: ``"loss"``, where lower is better; a scikit-learn '
        'scorer or its name, such as ``"roc_auc"``, where greater is better; or a '
        ":class:`~arrayboost.Metric`. None means accuracy or R². Of a list or a dict of them, the "
        "first decides ``validation_score_``, early stopping and any automatic parameters.",
    ),
}

TREE_LIMIT_NAMES = tuple(limit.name for limit in fields(TreeLimits))
_INSTANCE_ATTRIBUTES = {
    "model_": "Model: The immutable fitted model.",
    "fit_result_": "FitResult: The history, seed and other outcomes of the fit.",
}


def parameter(spec: ParameterSpec, *, default: Any, kw_only: bool = True) -> Any:
    """Declare a field whose specification is not the one in `CATALOG`."""
    return field(default=default, kw_only=kw_only, metadata={"spec": spec})


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field, parameter))
def estimator_base[Class: type](cls: Class) -> Class:
    """Generate `__init__` and the parameter constraints from the class's fields."""
    declared = fields(dataclass(cls, eq=False, repr=False, kw_only=True))
    set_parameter_constraints(cls, {f.name: _get_spec(f).constraints for f in declared})
    return cls


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field, parameter))
def public_estimator[Class: type](cls: Class) -> Class:
    """Apply `estimator_base`, and append the Parameters and Attributes docstring sections."""
    summary = inspect.cleandoc(cls.__doc__ or "")
    estimator_base(cls)
    cls.__doc__ = "\n\n".join([summary, _format_parameters(cls), _format_attributes(cls)])
    _rename_inherited_methods(cls)
    translate_peer_keywords(cls)
    return cls


def _get_spec(declared: Field[Any]) -> ParameterSpec:
    spec: ParameterSpec = declared.metadata.get("spec") or CATALOG[declared.name]
    if declared.default != AUTO or str in spec.constraints:
        return spec
    return spec._replace(
        type_description=f'{spec.type_description}, or "auto"',
        constraints=[*spec.constraints, allow_strings(AUTO)],
    )


def _format_parameters(cls: Any) -> str:
    entries = ["Parameters", "----------"]
    for declared in sorted(fields(cls), key=lambda declared: declared.kw_only is True):
        type_description, _, description = _get_spec(declared)
        default = repr(declared.default).replace("'", '"')
        header = f"{declared.name} : {type_description}, default={default}"
        entries.append(_format_entry(header, description))
    return "\n".join(entries)


def _format_attributes(cls: type) -> str:
    """Each fitted property's docstring has the form "type: description"."""
    properties = inspect.getmembers_static(cls, lambda member: isinstance(member, property))
    docstrings = _INSTANCE_ATTRIBUTES | {
        name: inspect.cleandoc(member.__doc__ or "")
        for name, member in properties
        if name.endswith("_") and not name.startswith("_")
    }
    entries = ["Attributes", "----------"]
    for name, docstring in sorted(docstrings.items()):
        type_description, _, description = docstring.partition(": ")
        entries.append(_format_entry(f"{name} : {type_description}", description))
    return "\n".join(entries)


def _format_entry(header: str, description: str) -> str:
    lines = textwrap.fill(" ".join(description.split()), 76, break_on_hyphens=False)
    return f"{header}\n{textwrap.indent(lines, '    ')}"


def _rename_inherited_methods(cls: type) -> None:
    """Copy the inherited public methods to `cls`, so that Python's TypeErrors name that class."""
    for name, method in inspect.getmembers_static(cls, inspect.isfunction):
        is_inherited = name not in vars(cls) and method.__module__.startswith("arrayboost.")
        if is_inherited and not name.startswith("_"):
            copied = FunctionType(
                method.__code__, method.__globals__, name, method.__defaults__, method.__closure__
            )
            copied.__kwdefaults__, copied.__doc__ = method.__kwdefaults__, method.__doc__
            copied.__annotations__ = method.__annotations__
            copied.__module__, copied.__qualname__ = cls.__module__, f"{cls.__name__}.{name}"
            setattr(cls, name, copied)
