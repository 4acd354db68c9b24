"""Decision trees, which also serve as views of the trees inside other estimators."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from arrayboost.arrays import Array, compute_if_dask, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.estimators.base import BaseTreeEstimator, get_tree_params, require_attribute
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.targets import ClassificationTargets, RegressionTargets, Targets
from arrayboost.estimators.parameters import (
    ParameterSpec,
    allow_strings,
    estimator_base,
    parameter,
    public_estimator,
)
from arrayboost.inspection.tree_structure import (
    TreeStructure,
    build_tree_structure,
    compute_decision_paths,
)
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.fit_result import FitResult
from arrayboost.model.history import History
from arrayboost.model.links import MeanLink
from arrayboost.model.model import Algorithm, Model, Output, Task
from arrayboost.objectives.scoring import compute_accuracy, compute_r2
from arrayboost.training.bagging import Bagging
from arrayboost.training.run import Fit, FitStart, TrainingRun
from arrayboost.training.tree_limits import TreeLimits, create_tree_fitter

CLASSIFICATION_CRITERION = ParameterSpec(
    '{"gini", "entropy", "log_loss"}',
    [allow_strings("gini", "entropy", "log_loss")],
    'The impurity that a split minimizes. ``"log_loss"`` is the same as ``"entropy"``.',
)
REGRESSION_CRITERION = ParameterSpec(
    '{"squared_error", "friedman_mse", "absolute_error", "poisson"}',
    [allow_strings("squared_error", "friedman_mse", "absolute_error", "poisson")],
    'The impurity that a split minimizes. ``"friedman_mse"`` is the same as ``"squared_error"``. '
    'With ``"absolute_error"`` it is the squared error of the ranks of ``y``, and leaves hold '
    "medians.",
)


@estimator_base
class BaseDecisionTree(BaseTreeEstimator):
    max_depth: int | None = None
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this raises, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value. A Dask collection is trained on its
            cluster. A string in another argument names a column of X, which is then no feature.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 counts as three copies, and 0 removes the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y=y, sample_weight=sample_weight)

    def _train(self, context: FitContext, y: Any, sample_weight: Any) -> Fit:
        raw = context.build_dataset(context.matrix, y, sample_weight)
        data, _ = context.bin_dataset(raw, context.create_binning_config(raw))
        limits, n_classes = TreeLimits.from_estimator(self), context.targets.n_classes
        fitter = create_tree_fitter(context.backend, data, limits, self.criterion, n_classes)
        max_features = fitter.grower.tree_params.max_features
        run = create_bagging_run(context, Algorithm.DECISION_TREE, None, max_features)
        return run.train(Bagging(fitter, None), 1)

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,)
            Indices into the arrays of ``tree_``.
        """
        return self._predict_leaves(X)

    def _reshape_leaves(self, leaves: Array) -> Array:
        return leaves[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_samples, n_nodes)
            1 for each node between the root and the row's leaf.
        """
        return compute_decision_paths(self.tree_, to_host(compute_if_dask(self.apply(X))))

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The maximum number of splits from the root to a leaf.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Count the leaves of the tree.

        Returns
        -------
        int
            The number of leaves.
        """
        return self.tree_.n_leaves

    @property
    def tree_(self) -> TreeStructure:
        """TreeStructure: The nodes, as NumPy arrays with scikit-learn's names."""
        return build_tree_structure(self._get_model(), self.apply)

    @property
    def n_outputs_(self) -> int:
        """int: The number of outputs."""
        return self._get_model().n_outputs

    @property
    def max_features_(self) -> int:
        """int: The number of features that are sampled at each node."""
        return require_attribute(self._get_fit_result().max_features, "max_features_")


@public_estimator
class DecisionTreeClassifier(ClassifierMixin, BaseDecisionTree):
    """A classification tree on binned features."""

    criterion: str = parameter(CLASSIFICATION_CRITERION, default="gini")
    class_weight: Any = None

    def _create_targets(self, start: FitStart) -> Targets:
        return ClassificationTargets(start, self.class_weight)

    def predict(self, X: Any) -> Array:
        """Predict the most probable class. A tie goes to the first in ``classes_``.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,)
            The class labels.
        """
        return self._predict(X, Output.CLASS_INDEX)

    def predict_proba(self, X: Any) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LINKED)

    def predict_log_proba(self, X: Any) -> Array:
        """Predict the logarithms of the class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LOG_PROBABILITY)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The class labels.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return compute_accuracy(compute_if_dask(self.predict(X)), y, sample_weight)

    @property
    def classes_(self) -> Array:
        """array of shape (n_classes,): The sorted labels, in the order of ``predict_proba``."""
        return self._to_output_device(self._get_model().classes)

    @property
    def n_classes_(self) -> int:
        """int: The number of classes."""
        return self._get_model().n_classes


@public_estimator
class DecisionTreeRegressor(RegressorMixin, BaseDecisionTree):
    """A regression tree on binned features."""

    criterion: str = parameter(REGRESSION_CRITERION, default="squared_error")

    def _create_targets(self, start: FitStart) -> Targets:
        return RegressionTargets(start, allows_multi_output=True)

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.
        """
        return self._predict(X, Output.LINKED)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            R², averaged over the outputs.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return compute_r2(compute_if_dask(self.predict(X)), y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def create_bagging_run(
    context: FitContext,
    algorithm: Algorithm,
    previous: TreeEnsemble | None,
    max_features: int | None,
) -> TrainingRun[TreeEnsemble]:
    """Return the run that trains a decision tree or a forest."""
    result = replace(
        context.start.result,
        max_features=max_features,
        balanced_class_weights=context.targets.balanced_class_weights,
        out_of_bag=None,
    )
    create_model = partial(_create_mean_model, context, algorithm)
    tree_params = get_tree_params(context.estimator)
    return TrainingRun(previous, result, context.monitor, create_model, tree_params)


def _create_mean_model(
    context: FitContext, algorithm: Algorithm, ensemble: Any, history: History
) -> Model:
    targets, link = context.targets, MeanLink(ensemble.n_trees)
    return Model(algorithm, targets.task, context.inputs, ensemble, link, targets.classes)


def create_tree_view(
    owner: BaseTreeEstimator, task: Task, tree: TreeEnsemble, index: int
) -> BaseDecisionTree:
    """Return a fitted decision tree around `tree`, the one at `index` in the owner's ensemble."""
    model, result = owner.model_, owner.fit_result_
    iteration = index // model.ensemble.trees_per_iteration
    segment = next(s for s in reversed(result.segments) if s.first_iteration <= iteration)
    is_classifier = task is Task.CLASSIFICATION
    view = (DecisionTreeClassifier if is_classifier else DecisionTreeRegressor)(
        **segment.tree_params,
        max_bins=owner.max_bins,
        n_jobs=owner.n_jobs,
        device=owner.device,
        random_state=hash_random(result.seed, index),
    )
    classes = model.classes if is_classifier else None
    tree_model = Model(Algorithm.DECISION_TREE, task, model.inputs, tree, MeanLink(1), classes)
    return view._set_fit(owner._output_device, Fit(tree_model, FitResult(result.seed)))
