"""The base of the AdaBoost estimators, which chooses between built-in trees and external ones."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import sklearn.tree
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from arrayboost.arrays import Array
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import has_categorical_features
from arrayboost.estimators.base import get_tree_params
from arrayboost.estimators.boosting import VALIDATION_REMEDY, BaseBoosting
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.evaluation_sets import (
    EvaluationInput,
    build_evaluation_data,
    parse_eval_set,
)
from arrayboost.estimators.fitting.scoring import resolve_scoring
from arrayboost.estimators.fitting.splits import attach_groups
from arrayboost.estimators.inputs import InputLayout
from arrayboost.estimators.parameters import (
    POSITIVE,
    ParameterSpec,
    allow_integers,
    estimator_base,
    parameter,
)
from arrayboost.estimators.tree import create_tree_view
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.model import create_adaboost_model
from arrayboost.sklearn_compat import HasMethods, validate_params
from arrayboost.training.adaboost.base import AdaBoost
from arrayboost.training.adaboost.external import ExternalLearner
from arrayboost.training.adaboost.learners import TreeLearner, WeakLearner
from arrayboost.training.algorithm import Ensemble
from arrayboost.training.run import Fit, FitStart
from arrayboost.training.tree_limits import TreeLimits, create_tree_fitter
from arrayboost.training.user_callbacks import Callback

_ESTIMATOR = ParameterSpec(
    "estimator or None",
    [HasMethods(["fit", "predict"]), None],
    "The base estimator. None means a decision tree of depth ``max_depth``. A decision tree of "
    "arrayboost or scikit-learn is grown by arrayboost if its parameters allow. Any other "
    "estimator is cloned and fitted through its ``fit`` method.",
)
_N_ESTIMATORS = ParameterSpec(
    "int",
    [allow_integers(1)],
    "The maximum number of iterations. An estimator with no errors, or one that is no better than "
    "chance, ends the fit.",
)
_LEARNING_RATE = ParameterSpec("float", [POSITIVE], "Multiplies each estimator's weight.")


@estimator_base
class BaseAdaBoost(BaseBoosting):
    estimator: Any = parameter(_ESTIMATOR, default=None, kw_only=False)
    n_estimators: int = parameter(_N_ESTIMATORS, default=50)
    learning_rate: float = parameter(_LEARNING_RATE, default=1.0)
    max_depth: int | None = 1
    scoring: Any = "loss"

    _tree_type: ClassVar[Any]

    @abstractmethod
    def _create_algorithm(self, learner: WeakLearner, n_classes: int) -> AdaBoost: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        callbacks: Sequence[Callback] = (),
    ) -> Self:
        """Train the model. If this raises, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value. A Dask collection is trained on its
            cluster. A string in another argument names a column of X, which is then no feature.
        y : str or array-like of shape (n_samples,)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 counts as three copies, and 0 removes the row.
        groups : str or array-like of shape (n_samples,), default=None
            Group labels. No internal cross-validation fold or holdout splits a group.
        X_val : array-like of shape (n_validation_samples, n_features), default=None
            Validation rows, for ``validation_score_`` and early stopping.
        y_val : str or array-like, default=None
            The targets of ``X_val``.
        sample_weight_val : str or array-like of shape (n_validation_samples,), default=None
            The weights of ``X_val``.
        eval_set : list of (X, y) pairs, default=None
            Data sets to score after each iteration, for ``evals_result_``. The last one decides
            early stopping.
        sample_weight_eval_set : list of array-like, default=None
            The weights of each pair in ``eval_set``, or None for an unweighted one.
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
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
            eval_sets=parse_eval_set(
                eval_set, sample_weight=("sample_weight_eval_set", sample_weight_eval_set)
            ),
        )

    def _train(
        self,
        context: FitContext,
        y: Any,
        sample_weight: Any,
        groups: Any,
        X_val: Any,
        y_val: Any,
        sample_weight_val: Any,
        eval_sets: Sequence[EvaluationInput],
    ) -> Fit:
        def build_dataset(inputs: EvaluationInput, is_x_val: bool) -> RawDataset:
            matrix = context.read_matrix(inputs.X)
            return context.build_dataset(matrix, inputs.y, inputs.sample_weight)

        training = context.build_dataset(context.matrix, y, sample_weight)
        training = attach_groups(training, context.matrix, groups)
        validation = EvaluationInput(X_val, y_val, sample_weight_val)
        training, datasets, _ = build_evaluation_data(
            context, training, validation, eval_sets, build_dataset
        )
        scoring = resolve_scoring(
            self.scoring, context.start.result, context.targets, has_validation=bool(datasets)
        )

        base_estimator = self._resolve_base_estimator()
        learner, previous = self._create_learner(context, training, base_estimator)
        algorithm = self._create_algorithm(learner, context.targets.n_classes)
        create_model = partial(create_adaboost_model, context.inputs, context.targets.classes)
        run = context.create_boosting_run(
            previous,
            create_model,
            base_estimator=base_estimator,
            scoring_name=scoring.recorded_name,
        )
        if isinstance(learner, TreeLearner):
            run = replace(run, tree_params=get_tree_params(base_estimator))
        evaluators = algorithm.create_evaluators(datasets, scoring.metrics) if datasets else None
        return run.train(algorithm, self.n_estimators, evaluators)

    def _select_layout(self, start: FitStart) -> InputLayout:
        if start.model is not None or self._is_builtin_tree(self._resolve_base_estimator()):
            return super()._select_layout(start)
        if has_categorical_features(self.categorical_features):
            raise ValueError(
                "categorical_features applies to arrayboost's trees; set it on the estimator."
            )
        return InputLayout.EXTERNAL

    def _resolve_base_estimator(self) -> Any:
        if self.estimator is None:
            return self._tree_type(max_depth=self.max_depth)
        if self.max_depth != type(self).max_depth:
            raise ValueError("Give either estimator or max_depth; set the depth on the estimator.")
        has_other_task = is_regressor if is_classifier(self) else is_classifier
        if hasattr(self.estimator, "__sklearn_tags__") and has_other_task(self.estimator):
            raise ValueError(
                f"{type(self).__name__} cannot boost a {type(self.estimator).__name__}."
            )
        return self._convert_to_builtin_tree(self.estimator) or clone(self.estimator)

    def _convert_to_builtin_tree(self, estimator: Any) -> Any:
        """Return arrayboost's tree with the same parameters, or None if there is no equivalent."""
        sklearn_type = getattr(sklearn.tree, self._tree_type.__name__)
        if type(estimator) not in (self._tree_type, sklearn_type):
            return None
        params, defaults = estimator.get_params(), type(estimator)().get_params()
        supported = {*get_tree_params(estimator), "max_bins"} & params.keys()
        unsupported = params.keys() - supported - {"random_state", "n_jobs", "device"}
        if any(repr(params[name]) != repr(defaults[name]) for name in unsupported):
            return None
        if type(estimator) is sklearn_type and params["criterion"] == "absolute_error":
            return None
        return self._tree_type(**{name: params[name] for name in supported})

    def _is_builtin_tree(self, estimator: Any) -> bool:
        """Whether `estimator` can be grown directly on this estimator's binned data."""
        return (
            type(estimator) is self._tree_type
            and not has_categorical_features(estimator.categorical_features)
            and getattr(estimator, "class_weight", None) is None
        )

    def _create_learner(
        self, context: FitContext, raw: RawDataset, base_estimator: Any
    ) -> tuple[WeakLearner, Ensemble | None]:
        """Return the weak learner, and the ensemble that a warm start continues."""
        backend, targets = context.backend, context.targets
        is_external = context.layout is InputLayout.EXTERNAL
        if self._is_builtin_tree(base_estimator) == is_external:
            raise ValueError("warm_start cannot mix arrayboost's trees with other estimators.")
        if is_external:
            previous = None if context.start.model is None else context.start.model.ensemble
            return ExternalLearner(backend, raw, base_estimator, targets.classes), previous
        validate_params(base_estimator)
        binning_config = context.create_binning_config(raw, base_estimator.max_bins)
        data, previous = context.bin_dataset(raw, binning_config)
        limits, criterion = TreeLimits.from_estimator(base_estimator), base_estimator.criterion
        fitter = create_tree_fitter(backend, data, limits, criterion, targets.n_classes)
        return TreeLearner(fitter), previous

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_iterations)
            The node indices of the leaves.
        """
        return self._predict_leaves(X)

    @property
    def estimator_(self) -> Any:
        """estimator: The unfitted base estimator."""
        return self._get_fit_result().base_estimator

    @property
    def estimator_weights_(self) -> Array:
        """array of shape (n_iterations,): The weight of each base estimator."""
        return self._get_series(self._get_history().estimator_weight, "estimator_weights_")

    @property
    def estimator_errors_(self) -> Array:
        """array of shape (n_iterations,): The weighted error of each base estimator."""
        return self._get_series(self._get_history().estimator_error, "estimator_errors_")

    @property
    def train_score_(self) -> Array:
        """array of shape (n_iterations,): With validation data, each iteration's training loss."""
        return self._get_series(self._get_history().train_score, "train_score_", VALIDATION_REMEDY)

    def _create_estimators(self) -> list[Any]:
        model = self._get_model()
        if model.bin_mapper is None:
            return [weighted.estimator for weighted in model.ensemble.estimators]
        trees = map(self._remove_weight, map(model.ensemble.get_tree, range(model.n_iterations)))
        return [create_tree_view(self, model.task, tree, index) for index, tree in enumerate(trees)]

    def _remove_weight(self, tree: TreeEnsemble) -> TreeEnsemble:
        """Return the tree with the leaf values of a standalone decision tree."""
        return tree

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            input_tags = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan = input_tags.allow_nan
            tags.input_tags.sparse = input_tags.sparse
        return tags
