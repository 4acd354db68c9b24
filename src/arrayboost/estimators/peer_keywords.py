"""Errors that translate the keywords of XGBoost, LightGBM and CatBoost.

They are not accepted as aliases: a search space or a model file then has one name for a parameter.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import wraps
from typing import Any, NamedTuple


class Equivalent(NamedTuple):
    """arrayboost's counterpart of some keywords."""

    name: str | None
    """A parameter of the constructor or of `fit`, or None if there is no counterpart."""
    peer_keywords: str
    """Separated by spaces."""
    note: str = ""


EQUIVALENTS = [
    Equivalent(
        "n_estimators",
        "num_boost_round num_round num_rounds num_iterations num_iteration num_tree num_trees "
        "nrounds n_iter iterations max_iter",
    ),
    Equivalent("learning_rate", "eta shrinkage_rate"),
    Equivalent("max_depth", "depth"),
    Equivalent(
        "max_leaf_nodes",
        "num_leaves num_leaf max_leaves max_leaf",
        "Set max_depth=None too for no depth limit.",
    ),
    Equivalent("max_leaf_nodes", "grow_policy", "Trees grow best-first if it is set."),
    Equivalent("min_samples_leaf", "min_child_samples min_data_in_leaf min_data_per_leaf min_data"),
    Equivalent("min_child_weight", "min_sum_hessian_in_leaf min_sum_hessian min_hessian"),
    Equivalent(
        "min_impurity_decrease",
        "gamma min_split_loss min_split_gain min_gain_to_split",
        "It is a gain per unit of sample weight, so divide by the total weight.",
    ),
    Equivalent("l2_regularization", "reg_lambda lambda lambda_l2 l2_leaf_reg"),
    Equivalent("l1_regularization", "reg_alpha alpha lambda_l1"),
    Equivalent("subsample", "bagging_fraction sub_row"),
    Equivalent(
        "subsample",
        "subsample_freq bagging_freq bagging_temperature bootstrap_type sampling_method",
        "Rows are sampled uniformly in every iteration.",
    ),
    Equivalent("colsample_bytree", "feature_fraction sub_feature"),
    Equivalent("max_features", "colsample_bynode feature_fraction_bynode"),
    Equivalent(
        "max_features", "colsample_bylevel rsm", "It samples for each node, not each level."
    ),
    Equivalent("random_thresholds", "extra_trees random_strength"),
    Equivalent("max_bins", "max_bin border_count"),
    Equivalent("n_iter_no_change", "early_stopping_rounds early_stopping_round od_wait"),
    Equivalent(
        "n_iter_no_change",
        "early_stopping od_type use_best_model",
        "If it is set, the model is truncated to its best iteration.",
    ),
    Equivalent(
        "tol", "early_stopping_min_delta min_delta", "It is a fraction of the validation loss."
    ),
    Equivalent("loss", "objective obj fobj loss_function application"),
    Equivalent("alpha", "quantile_alpha"),
    Equivalent("power", "tweedie_variance_power"),
    Equivalent("scoring", "eval_metric metric metrics feval custom_metric"),
    Equivalent("ndcg_at", "eval_at ndcg_eval_at"),
    Equivalent("class_weight", "scale_pos_weight", "For example, class_weight={0: 1, 1: 10}."),
    Equivalent(
        "class_weight",
        "is_unbalance unbalance auto_class_weights class_weights",
        'For example, class_weight="balanced".',
    ),
    Equivalent("monotonic_cst", "monotone_constraints monotone_constraint monotonic_constraints"),
    Equivalent("interaction_cst", "interaction_constraints"),
    Equivalent(
        "categorical_features",
        "categorical_feature categorical_column cat_features enable_categorical feature_types",
        "A data frame's text and categorical columns need no declaration.",
    ),
    Equivalent("init", "base_score boost_from_average"),
    Equivalent("random_state", "seed random_seed"),
    Equivalent("n_jobs", "nthread nthreads num_thread num_threads thread_count"),
    Equivalent(
        "device", "device_type task_type devices gpu_id gpu_device_id", 'For a GPU, pass "cuda".'
    ),
    Equivalent("verbose", "verbosity silent logging_level verbose_eval"),
    Equivalent(
        "warm_start", "xgb_model init_model", "arrayboost.convert imports another library's model."
    ),
    Equivalent("eval_set", "evals valid_sets eval_X eval_y"),
    Equivalent("sample_weight", "weight"),
    Equivalent("sample_weight_eval_set", "eval_sample_weight"),
    Equivalent("offset", "base_margin init_score baseline"),
    Equivalent("offset_eval_set", "base_margin_eval_set eval_init_score"),
    Equivalent("qid", "group group_id", "It holds each row's query, not the sizes of the queries."),
    Equivalent(
        "eval_qid", "eval_group", "It holds each row's query, not the sizes of the queries."
    ),
    Equivalent(
        None, "tree_method booster boosting boosting_type", "The trees are always histogram trees."
    ),
    Equivalent(None, "num_class classes_count use_label_encoder", "The classes are read from y."),
    Equivalent(
        None, "missing use_missing zero_as_missing nan_mode", "Mark missing values with NaN."
    ),
    Equivalent(
        None,
        "max_cat_to_onehot max_cat_threshold one_hot_max_size cat_smooth cat_l2",
        "The encoding of categories is automatic.",
    ),
    Equivalent(None, "aft_loss_distribution", 'With loss="aft", the errors are logistic.'),
    Equivalent(None, "importance_type", "feature_importances_ is the fraction of the total gain."),
    Equivalent(None, "feature_name feature_names", "The names are read from a data frame."),
    Equivalent(None, "evals_result eval_names", "Read evals_result_ after fit."),
    Equivalent(None, "num_parallel_tree", "Use RandomForestClassifier or RandomForestRegressor."),
    Equivalent(None, "max_delta_step path_smooth", "l2_regularization shrinks leaf values."),
    Equivalent(
        None,
        "deterministic force_col_wise force_row_wise",
        "The model is the same on any number of threads.",
    ),
]
_EQUIVALENT_BY_KEYWORD = {
    keyword: equivalent
    for equivalent in EQUIVALENTS
    for keyword in equivalent.peer_keywords.split()
}


def translate_peer_keywords(cls: Any) -> None:
    """Make the constructor, `set_params` and `fit` of `cls` name the parameter that is meant.

    The errors keep the types that Python and scikit-learn raise for any unknown keyword.
    """
    parameters = {
        "the constructor": {declared.name for declared in fields(cls)},
        "fit": inspect.signature(cls.fit).parameters.keys() - {"self"},
    }
    for name, recipient, error_type in (
        ("__init__", "the constructor", TypeError),
        ("set_params", "the constructor", ValueError),
        ("fit", "fit", TypeError),
    ):
        setattr(cls, name, _wrap_method(cls, name, parameters, recipient, error_type))


def _wrap_method(
    cls: type,
    name: str,
    parameters: dict[str, set[str]],
    recipient: str,
    error_type: type[Exception],
) -> Callable[..., Any]:
    method = getattr(cls, name)

    @wraps(method)
    def check_keywords(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        unknown = [keyword for keyword in kwargs if keyword not in parameters[recipient]]
        if unknown and name == "set_params":
            # A user's subclass may have parameters of its own.
            own_parameters = self.get_params(deep=False)
            unknown = [keyword for keyword in unknown if keyword not in own_parameters]
        if hints := _create_hints(cls.__name__, unknown, parameters):
            raise error_type(
                f"{cls.__name__}.{name}() got an unexpected keyword argument "
                f"{next(iter(hints))!r}. " + "\n".join(hints.values())
            )
        return method(self, *args, **kwargs)

    return check_keywords


def _create_hints(
    class_name: str, keywords: Iterable[str], parameters: dict[str, set[str]]
) -> dict[str, str]:
    """Return a hint for each keyword that is a peer's, or is ours in the wrong method."""
    hints = {}
    for keyword in keywords:
        is_ours = any(keyword in names for names in parameters.values())
        equivalent = Equivalent(keyword, "") if is_ours else _EQUIVALENT_BY_KEYWORD.get(keyword)
        if equivalent is None:
            continue
        name, _, note = equivalent
        recipient = next((key for key, names in parameters.items() if name in names), None)
        if name is None:
            hint = f"arrayboost has no {keyword}. {note}"
        elif recipient is None:
            hint = f"arrayboost's name for {keyword} is {name}, which {class_name} does not take."
        elif is_ours:
            hint = f"Pass {name} to {recipient}."
        else:
            hint = f"Instead of {keyword}, pass {name} to {recipient}. {note}"
        hints[keyword] = hint.rstrip()
    return hints
