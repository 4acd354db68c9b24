"""The base of gradient boosting for classification and regression."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Self

from sklearn.utils import Tags

from arrayboost.arrays import Array, HostArray
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.estimators.base import require_attribute
from arrayboost.estimators.boosting import BaseBoosting
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.evaluation_sets import (
    EvaluationInput,
    build_evaluation_data,
    parse_eval_set,
)
from arrayboost.estimators.fitting.scoring import resolve_scoring
from arrayboost.estimators.fitting.splits import attach_groups, attach_splits
from arrayboost.estimators.fitting.targets import Targets
from arrayboost.estimators.gradient_boosting.objective import resolve_link
from arrayboost.estimators.gradient_boosting.shared import bin_and_train, create_tree_views
from arrayboost.estimators.offsets import (
    InitPredictor,
    attach_offsets,
    check_offset_presence,
    fit_init_estimator,
)
from arrayboost.estimators.parameters import (
    AUTO,
    TREE_LIMIT_NAMES,
    ParameterSpec,
    allow_integers,
    estimator_base,
    parameter,
)
from arrayboost.model.fit_result import CUSTOM
from arrayboost.model.model import Task
from arrayboost.objectives.multi_output import LossFactory
from arrayboost.training.gradient_boosting.config import GradientBoostingConfig, TuningConfig
from arrayboost.training.gradient_boosting.tuning.trials import Params
from arrayboost.training.gradient_boosting.tuning.tuner import (
    DEFAULT_PARAMS,
    MULTI_OUTPUT_TREE_PARAMS,
)
from arrayboost.training.run import Fit, FitStart
from arrayboost.training.tree_limits import TreeLimits
from arrayboost.training.user_callbacks import Callback

_N_ESTIMATORS = ParameterSpec(
    "int",
    [allow_integers(1)],
    'The maximum number of boosting iterations. ``"auto"`` chooses it, and the other parameters '
    'that are ``"auto"``, by cross-validation. If both this and ``learning_rate`` are set, '
    '``"auto"`` means depth 6, every feature and threshold, and one tree per class.',
)

_ADDITIVE_START_LOSSES = (
    "squared_error",
    "ls",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
    "exponential",
)
"""Those that take Newton steps, and whose models are not calibrated afterwards."""
_ADDITIVE_START_CONFLICTS = {
    *TREE_LIMIT_NAMES,
    *("init", "learning_rate", "random_thresholds", "subsample", "colsample_bytree"),
    *("min_child_weight", "l1_regularization", "l2_regularization"),
    *("monotonic_cst", "interaction_cst"),
}
"""The trees of the additive model and of a blend would not obey a value of these parameters."""


@estimator_base
class BaseGradientBoosting(BaseBoosting):
    n_estimators: Any = parameter(_N_ESTIMATORS, default=AUTO)
    learning_rate: Any = AUTO
    max_depth: Any = AUTO
    max_features: Any = AUTO
    random_thresholds: Any = AUTO
    multi_strategy: str = AUTO
    linear_tree: Any = AUTO
    cv: Any = AUTO
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    min_child_weight: float = 0.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    l1_regularization: float = 0.0
    l2_regularization: float = 1.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    scoring: Any = "loss"

    @abstractmethod
    def _create_loss_factory(self, targets: Targets) -> LossFactory: ...

    def _get_calibrated_quantiles(self, targets: Targets) -> HostArray | None:
        """Return each output's quantile, if automatic fits calibrate the predictions."""
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        offset_eval_set: Any = None,
        callbacks: Sequence[Callback] = (),
    ) -> Self:
        """Train the model. If this raises, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value. A Dask collection is trained on its
            cluster. A string in another argument names a column of X, which is then no feature.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 counts as three copies, and 0 removes the row.
        groups : str or array-like of shape (n_samples,), default=None
            Group labels. No internal cross-validation fold or holdout splits a group.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction, before the link. It has one value per row, or per
            row and raw output. Prediction then requires an offset too, and reads a named one
            from X.
        X_val : array-like of shape (n_validation_samples, n_features), default=None
            Validation rows, for ``validation_score_``, early stopping and the automatic parameters.
        y_val : str or array-like, default=None
            The targets of ``X_val``.
        sample_weight_val : str or array-like of shape (n_validation_samples,), default=None
            The weights of ``X_val``.
        offset_val : str, float or array-like, default=None
            The offsets of ``X_val``. Required with ``X_val`` if ``offset`` holds values.
        eval_set : list of (X, y) pairs, default=None
            Data sets to score after each iteration, for ``evals_result_``. The last one decides
            early stopping. Unlike ``X_val``, they do not select the automatic parameters.
        sample_weight_eval_set : list of array-like, default=None
            The weights of each pair in ``eval_set``, or None for an unweighted one.
        offset_eval_set : list of float or array-like, default=None
            The offsets of each pair in ``eval_set``. Required if ``offset`` holds values.
        callbacks : sequence of callable, default=()
            Each is called with a :class:`~arrayboost.FitSoFar` after every iteration.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(
            X,
            callbacks,
            y=y,
            sample_weight=sample_weight,
            groups=groups,
            offset=offset,
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
            offset_val=offset_val,
            eval_sets=parse_eval_set(
                eval_set,
                sample_weight=("sample_weight_eval_set", sample_weight_eval_set),
                offset=("offset_eval_set", offset_eval_set),
            ),
        )

    def _train(
        self,
        context: FitContext,
        y: Any,
        sample_weight: Any,
        groups: Any,
        offset: Any,
        X_val: Any,
        y_val: Any,
        sample_weight_val: Any,
        offset_val: Any,
        eval_sets: Sequence[EvaluationInput],
    ) -> Fit:
        start, targets = context.start, context.targets
        self._check_offset(start, offset)
        training = context.build_dataset(context.matrix, y, sample_weight)
        training = attach_offsets(training, offset, "offset", targets)
        training = attach_groups(training, context.matrix, groups)
        if self._needs_splits(start):
            labels = self._get_split_labels(context, training, y)
            training = attach_splits(training, context.matrix, self.cv, context.X, labels, groups)
        training, datasets, matrices = build_evaluation_data(
            context,
            training,
            EvaluationInput(X_val, y_val, sample_weight_val, offset_val),
            eval_sets,
            partial(_build_evaluation_dataset, context, offset is not None),
        )

        scoring = resolve_scoring(
            self.scoring,
            start.result,
            targets,
            has_validation=bool(datasets),
            is_tuned=self._is_tuned(start),
        )
        loss_name, link = resolve_link(self.loss, start, targets, hasattr(self.init, "fit"))
        if (init := self._prepare_init(context, training, loss_name)) is not None:
            training = init.attach_offsets(training, context.X)
            datasets = [*map(init.attach_offsets, datasets, matrices)]
        config = GradientBoostingConfig(
            self._create_loss_factory(targets),
            link,
            self._get_user_params(targets.n_outputs + targets.has_std),
            TreeLimits.from_estimator(self),
            float(self.l2_regularization),
            float(self.subsample),
            l1_regularization=float(self.l1_regularization),
            min_child_weight=float(self.min_child_weight),
            colsample_bytree=float(self.colsample_bytree),
            fit_baseline=self.init is None or self.init == "constant",
            metrics=scoring.metrics,
            tuning=self._create_tuning_config(targets),
        )
        return bin_and_train(
            context,
            config,
            training,
            datasets,
            user_validation=None if X_val is None else datasets[0],
            requires_offset=offset is not None,
            init_estimator=init and init.estimator,
            loss_name=loss_name,
            scoring_name=scoring.recorded_name,
        )

    def _draw_seed(self) -> int:
        """Without `random_state`, a fit is reproducible unless the user asked for sampling."""
        seed, user_params = super()._draw_seed(), self._get_user_params(n_outputs=1)
        samples_splits = user_params.get("max_features") or user_params.get("random_thresholds")
        samples_splits = samples_splits or self.colsample_bytree < 1
        samples_rows = self.n_iter_no_change or self.subsample < 1
        return seed if self.random_state is not None or samples_splits or samples_rows else 0

    def _get_user_params(self, n_outputs: int) -> Params:
        """Several outputs get multi-output trees by default, whether or not anything is tuned."""
        params = {name: value for name in DEFAULT_PARAMS if (value := getattr(self, name)) != AUTO}
        return (MULTI_OUTPUT_TREE_PARAMS if n_outputs > 1 else {}) | params

    def _create_tuning_config(self, targets: Targets) -> TuningConfig:
        is_automatic = AUTO in (self.n_estimators, self.learning_rate)
        quantiles = self._get_calibrated_quantiles(targets) if is_automatic else None
        has_cv = not isinstance(self.cv, str)
        return TuningConfig(is_automatic, has_cv, quantiles, self._allows_additive_start())

    def _allows_additive_start(self) -> bool:
        if self.linear_tree not in (AUTO, False):
            return False  # Its constant leaves would absorb a trend, and not extrapolate it.
        values = [
            (getattr(self, declared.name), declared.default)
            for declared in fields(self)
            if declared.name in _ADDITIVE_START_CONFLICTS
        ]
        return self.loss in _ADDITIVE_START_LOSSES and all(
            value is None if default is None else value == default for value, default in values
        )

    def _is_tuned(self, start: FitStart) -> bool:
        """Whether this fit, or the first fit of a warm start, can run trials."""
        if start.model is None:
            return self.n_estimators == AUTO or not isinstance(self.cv, str)
        result = start.result
        return result.cv_score is not None or "n_estimators" in (result.chosen_params or {})

    def _needs_splits(self, start: FitStart) -> bool:
        """Whether this fit uses the splits of `cv`. Raise if it should but cannot."""
        is_missing = isinstance(self.cv, str) and self.cv == CUSTOM
        if isinstance(self.cv, str) and not is_missing:
            return False
        if start.model is not None:
            # A warm start tunes nothing. Only an interrupted fit needs its folds again.
            return not is_missing and start.result.resume_state is not None
        if is_missing:
            raise ValueError(
                "A model file does not keep this cv. To fit again, pass it: set_params(cv=...)."
            )
        if self.n_iter_no_change:
            raise ValueError(
                "Early stopping replaces cross-validation, so give either cv or n_iter_no_change. "
                "To choose the rows for early stopping, pass X_val and y_val."
            )
        return True

    def _get_split_labels(self, context: FitContext, training: RawDataset, y: Any) -> Any:
        """Return the `y` that the splitter in `cv` gets."""
        return y

    def _check_offset(self, start: FitStart, offset: Any) -> None:
        model, has_init_estimator = start.model, hasattr(self.init, "fit")
        has_init_estimator |= model is not None and model.init_estimator is not None
        is_required = model is not None and model.requires_offset
        check_offset_presence(offset, is_required, has_init_estimator)

    def _prepare_init(
        self, context: FitContext, training: RawDataset, loss_name: str
    ) -> InitPredictor | None:
        """Fit the `init` estimator, if there is one. A warm start keeps that of the first fit."""
        targets, estimator = context.targets, None
        if context.start.model is not None:
            estimator = context.start.model.init_estimator
        elif hasattr(self.init, "fit"):
            if targets.task is Task.MULTILABEL:
                raise ValueError("With several labels, init cannot be an estimator. Use offset.")
            estimator = fit_init_estimator(self.init, context.X, training, targets.classes)
        if estimator is None:
            return None
        n_columns, has_quantiles = (
            targets.n_classes or targets.n_outputs,
            targets.quantiles is not None,
        )
        return InitPredictor(estimator, loss_name, targets.task, n_columns, has_quantiles)

    def shap_values(self, X: Any, *, offset: Any = None) -> Array:
        """Compute exact TreeSHAP values.

        A row's values sum to its raw prediction, before the link. Its offset, or the prediction of
        an ``init`` estimator, is part of the expected value.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples, n_features + 1) or (n_samples, n_outputs, n_features + 1)
            Each column's contribution, followed by the expected value.
        """
        return self._compute_shap_values(X, offset)

    def explain(self, X: Any, *, offset: Any = None) -> Any:
        """Compute SHAP values in the form that ``shap.plots`` takes.

        They are those of :meth:`shap_values`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : float or array-like, default=None
            Added to each row's base value. Required if ``fit`` was given an offset.

        Returns
        -------
        shap.Explanation of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The values, on the host, with the names and contents of the columns of ``X``.
        """
        return self._explain(X, offset)

    @property
    def baseline_(self) -> Array:
        """array of shape (n_raw_outputs,): The initial raw prediction."""
        return self._to_output_device(self._get_model().ensemble.baseline)

    @property
    def train_score_(self) -> Array:
        """array of shape (n_iterations,): The loss of each iteration's rows, after it."""
        return self._get_series(self._get_history().train_score, "train_score_")

    @property
    def max_features_(self) -> int:
        """int: The number of features that are sampled at each node."""
        return require_attribute(self._get_fit_result().max_features, "max_features_")

    @property
    def n_outputs_(self) -> int:
        """int: The number of outputs."""
        return self._get_model().n_outputs

    @property
    def chosen_(self) -> dict[str, Any]:
        """dict: The values that were chosen for the parameters that were ``"auto"``."""
        return dict(require_attribute(self._get_fit_result().chosen_params, "chosen_"))

    @property
    def cv_score_(self) -> float:
        """float: The held-out ``cv_scoring_`` that the automatic parameters were chosen on."""
        remedy = (
            "the fit ran no trials, because n_estimators or n_iter_no_change was set without cv, "
            "or because X has too few rows"
        )
        return require_attribute(self._get_fit_result().cv_score, "cv_score_", remedy)

    @property
    def cv_scoring_(self) -> str:
        """str: The metric of ``cv_score_``: ``"loss"``, or the name of the first in ``scoring``."""
        result = self._get_fit_result()
        require_attribute(result.cv_score, "cv_scoring_", "the fit ran no trials")
        return result.cv_scoring_name

    @property
    def learning_rate_(self) -> float:
        """float: The learning rate of the last iteration."""
        return self._get_history().learning_rate[self.n_estimators_ - 1]

    @property
    def init_(self) -> Any:
        """estimator: The fitted clone of ``init``, if that is an estimator."""
        return require_attribute(self._get_model().init_estimator, "init_")

    @property
    def oob_scores_(self) -> Array:
        """array of shape (n_iterations,): With ``subsample`` < 1, the out-of-bag losses."""
        return self._get_series(self._get_history().oob_score, "oob_scores_", "set subsample < 1")

    @property
    def oob_improvement_(self) -> Array:
        """array of shape (n_iterations,): With ``subsample`` < 1, the out-of-bag loss decreases."""
        improvements = self._get_history().oob_improvement
        return self._get_series(improvements, "oob_improvement_", "set subsample < 1")

    @property
    def oob_score_(self) -> float:
        """float: The last value of ``oob_scores_``."""
        return float(self.oob_scores_[-1])

    def _create_estimators(self) -> HostArray:
        return create_tree_views(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _build_evaluation_dataset(
    context: FitContext, has_offset: bool, inputs: EvaluationInput, is_x_val: bool
) -> RawDataset:
    name = "offset_val" if is_x_val else "offset_eval_set"
    if has_offset != (inputs.offset is not None):
        raise ValueError(f"Give both offset and {name}, or neither.")
    raw = context.build_dataset(context.read_matrix(inputs.X), inputs.y, inputs.sample_weight)
    return attach_offsets(raw, inputs.offset, name, context.targets)
