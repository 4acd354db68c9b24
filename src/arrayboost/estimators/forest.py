"""Random forests."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from arrayboost.arrays import Array, HostArray, compute_if_dask, to_host
from arrayboost.data.weights import MAX_TOTAL_FREQUENCY
from arrayboost.estimators.base import BaseTreeEstimator, require_attribute
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.targets import ClassificationTargets, RegressionTargets, Targets
from arrayboost.estimators.parameters import (
    POSITIVE,
    ParameterSpec,
    allow_integers,
    allow_strings,
    estimator_base,
    parameter,
    public_estimator,
)
from arrayboost.estimators.tree import (
    CLASSIFICATION_CRITERION,
    REGRESSION_CRITERION,
    BaseDecisionTree,
    create_bagging_run,
    create_tree_view,
)
from arrayboost.estimators.truncation import truncate_estimator
from arrayboost.inspection.tree_structure import compute_decision_paths
from arrayboost.model.fit_result import OutOfBagResult
from arrayboost.model.model import Algorithm, Output
from arrayboost.objectives.scoring import compute_accuracy, compute_r2
from arrayboost.training.bagging import Bagging, compute_max_concurrent_trees
from arrayboost.training.out_of_bag import evaluate_out_of_bag
from arrayboost.training.run import Fit, FitStart
from arrayboost.training.tree_limits import TreeLimits, create_tree_fitter
from arrayboost.user_warnings import warn_user

_N_ESTIMATORS = ParameterSpec("int", [allow_integers(1)], "The number of trees.")
_BOOTSTRAP = ParameterSpec(
    "bool", ["boolean"], "Whether each tree is grown on a sample of rows, drawn with replacement."
)
_MAX_SAMPLES = ParameterSpec(
    "int, float or None",
    [POSITIVE, None],
    "The size of each bootstrap sample, as a count or a fraction. None is the number of rows.",
)
_OOB_SCORE = ParameterSpec(
    "bool or callable",
    ["boolean", callable],
    "Whether to score each row with the trees that did not sample it; or the metric for that, "
    "``metric(y, predictions)``.",
)
_CLASS_WEIGHT = ParameterSpec(
    'dict, {"balanced", "balanced_subsample"} or None',
    [dict, allow_strings("balanced", "balanced_subsample"), None],
    'Multiplies the weight of each class: ``{label: factor}``, ``"balanced"`` to give imbalanced '
    'classes equal total weights, or ``"balanced_subsample"`` to do so in each bootstrap sample.',
)


@estimator_base
class BaseForest(BaseTreeEstimator):
    n_estimators: int = parameter(_N_ESTIMATORS, default=100, kw_only=False)
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    bootstrap: bool = parameter(_BOOTSTRAP, default=True)
    max_samples: float | None = parameter(_MAX_SAMPLES, default=None)
    oob_score: Any = parameter(_OOB_SCORE, default=False)
    warm_start: bool = False
    verbose: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this raises, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value. A Dask collection is trained on its
            cluster. A string in another argument names a column of X, which is then no feature.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y=y, sample_weight=sample_weight)

    def _train(self, context: FitContext, y: Any, sample_weight: Any) -> Fit:
        previous_model, targets = context.start.model, context.targets
        iterations = range(previous_model.n_iterations if previous_model else 0, self.n_estimators)
        if iterations.start == iterations.stop:
            warn_user("Warm-start fitting without increasing n_estimators does not fit new trees.")
        raw = context.build_dataset(context.matrix, y, sample_weight)
        n_draws = self._compute_bootstrap_size(raw.shard.n_rows)
        data, previous = context.bin_dataset(raw, context.create_binning_config(raw))

        max_concurrent = compute_max_concurrent_trees(data, targets.n_classes or targets.n_outputs)
        limits = TreeLimits.from_estimator(self)
        fitters = [
            create_tree_fitter(
                backend, data, limits, self.criterion, targets.n_classes, shuffle_features=True
            )
            for backend in context.backend.split_threads(min(len(iterations), max_concurrent))
        ]
        bagging = Bagging(fitters[0], n_draws, targets.n_classes if self._balances_samples else 0)
        max_features = fitters[0].grower.tree_params.max_features
        run = create_bagging_run(context, Algorithm.RANDOM_FOREST, previous, max_features)
        with bagging.grow_concurrently(fitters, iterations, run.result.seed):
            fit = run.train(bagging, self.n_estimators)

        if not self.oob_score:
            return fit
        score_function = self.oob_score if callable(self.oob_score) else None
        out_of_bag = evaluate_out_of_bag(bagging, fit, context.matrix, score_function)
        return Fit(fit.model, replace(fit.result, out_of_bag=out_of_bag))

    @property
    def _balances_samples(self) -> bool:
        return self.bootstrap and getattr(self, "class_weight", None) == "balanced_subsample"

    def _compute_bootstrap_size(self, n_rows: int) -> int | None:
        if not self.bootstrap:
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True.")
            if self.max_samples is not None:
                raise ValueError(
                    "max_samples is the size of a bootstrap sample; set bootstrap=True."
                )
            return None
        size = 1.0 if self.max_samples is None else self.max_samples
        n_draws = int(size) if isinstance(size, Integral) else max(1, int(size * n_rows))
        if n_draws > MAX_TOTAL_FREQUENCY:
            raise ValueError(f"max_samples asks for more than {MAX_TOTAL_FREQUENCY:,} rows.")
        return n_draws

    def truncate(self, n_estimators: int) -> Self:
        """Copy the fitted estimator, with its first trees only.

        Parameters
        ----------
        n_estimators : int
            The number of trees to keep, which is also the copy's ``n_estimators``.

        Returns
        -------
        estimator
            A fitted forest. If trees are removed, it has no out-of-bag results.
        """
        return truncate_estimator(self, n_estimators)

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_estimators)
            The node indices of the leaves.
        """
        return self._predict_leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, HostArray]:
        """Find the nodes that each row passes through in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        indicator : scipy.sparse.csr_array of shape (n_samples, n_nodes)
            The trees' decision paths, stacked horizontally.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The column at which each tree starts, followed by the number of columns.
        """
        leaves = zip(self, to_host(compute_if_dask(self.apply(X))).T, strict=True)
        paths = [compute_decision_paths(tree.tree_, indices) for tree, indices in leaves]
        return sparse.hstack(paths, "csr"), self.model_.ensemble.trees.offsets.copy()

    @property
    def estimators_(self) -> list[BaseDecisionTree]:
        """list of estimators: The decision trees, each of which can predict by itself."""
        return self._estimators

    @property
    def oob_score_(self) -> float:
        """float: With ``oob_score``, the score of the out-of-bag predictions."""
        return self._get_out_of_bag("oob_score_").score

    @property
    def n_outputs_(self) -> int:
        """int: The number of outputs."""
        return self._get_model().n_outputs

    @property
    def max_features_(self) -> int:
        """int: The number of features that are sampled at each node."""
        return require_attribute(self._get_fit_result().max_features, "max_features_")

    @cached_property
    def _estimators(self) -> list[BaseDecisionTree]:
        model = self._get_model()
        return [
            create_tree_view(self, model.task, model.ensemble.get_tree(index), index)
            for index in range(model.n_iterations)
        ]

    def _get_out_of_bag(self, name: str) -> OutOfBagResult:
        return require_attribute(self._get_fit_result().out_of_bag, name, "set oob_score=True")

    def __len__(self) -> int:
        """Return the number of trees."""
        return self._get_model().n_iterations

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[BaseDecisionTree]:
        """Iterate over ``estimators_``."""
        return iter(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        """Index ``estimators_``."""
        return self.estimators_[index]


@public_estimator
class RandomForestClassifier(ClassifierMixin, BaseForest):
    """The mean of classification trees, each grown on a random sample of rows and features."""

    criterion: str = parameter(CLASSIFICATION_CRITERION, default="gini")
    max_features: float | str | None = "sqrt"
    class_weight: Any = parameter(_CLASS_WEIGHT, default=None)

    def _create_targets(self, start: FitStart) -> Targets:
        return ClassificationTargets(start, None if self._balances_samples else self.class_weight)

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

    @property
    def oob_decision_function_(self) -> Array:
        """array of shape (n_samples, n_classes): With ``oob_score``, out-of-bag probabilities."""
        return self._to_output_device(self._get_out_of_bag("oob_decision_function_").predictions)


@public_estimator
class RandomForestRegressor(RegressorMixin, BaseForest):
    """The mean of regression trees, each grown on a random sample of rows and features."""

    criterion: str = parameter(REGRESSION_CRITERION, default="squared_error")
    max_features: float | str | None = 1.0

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

    @property
    def oob_prediction_(self) -> Array:
        """array of shape (n_samples,) or (n_samples, n_outputs): The out-of-bag predictions."""
        return self._to_output_device(self._get_out_of_bag("oob_prediction_").predictions)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
