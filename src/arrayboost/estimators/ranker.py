"""Gradient boosting for learning to rank."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils import Tags

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, compute_if_dask, to_host
from arrayboost.data.labels import encode_queries
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import RowShard
from arrayboost.data.validation import check_targets, check_vector
from arrayboost.estimators.base import require_attribute
from arrayboost.estimators.boosting import BaseBoosting
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.evaluation_sets import (
    EvaluationInput,
    build_evaluation_data,
    parse_eval_set,
)
from arrayboost.estimators.fitting.scoring import resolve_scoring
from arrayboost.estimators.fitting.targets import RankingTargets, Targets
from arrayboost.estimators.gradient_boosting.shared import bin_and_train, create_tree_views
from arrayboost.estimators.parameters import (
    ParameterSpec,
    allow_integers,
    parameter,
    public_estimator,
)
from arrayboost.model.links import IdentityLink
from arrayboost.model.model import Output
from arrayboost.objectives.ranking import LambdaRank
from arrayboost.objectives.scoring import compute_ndcg
from arrayboost.sklearn_compat import is_called_by_default_scorer_cv
from arrayboost.training.gradient_boosting.config import GradientBoostingConfig
from arrayboost.training.gradient_boosting.tuning.tuner import DEFAULT_PARAMS
from arrayboost.training.run import Fit, FitStart
from arrayboost.training.tree_limits import TreeLimits
from arrayboost.training.user_callbacks import Callback

_NDCG_AT = ParameterSpec("int", [allow_integers(1)], "The number of top rows that NDCG counts.")
_SCORING = ParameterSpec(
    "str, Metric, list, dict or None",
    [str, callable, list, tuple, dict, None],
    'The metrics of ``evals_result_``: ``"loss"``, which is 1 - NDCG; ``"ndcg"`` or None, at '
    '``ndcg_at``; a name with a cutoff, such as ``"ndcg@5"``; or a :class:`~arrayboost.Metric`. Of '
    "a list or a dict of them, the first decides early stopping.",
)
_ROUTING_ADVICE = (
    "In cross_val_score or GridSearchCV, call sklearn.set_config(enable_metadata_routing=True), "
    "and pass both qid and groups=qid as fit parameters, with a splitter such as GroupKFold."
)


@public_estimator
class GradientBoostingRanker(BaseBoosting):
    """LambdaMART: gradient-boosted trees that rank the rows of each query by relevance.

    A row of grade ``y`` has a gain of ``2**y - 1``. The learning curves hold 1 - NDCG.
    """

    n_estimators: int = 100
    learning_rate: float = 0.1
    ndcg_at: int = parameter(_NDCG_AT, default=10)
    max_depth: int | None = 6
    max_features: float | str | None = None
    random_thresholds: float = 0.0
    linear_tree: bool = False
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
    scoring: Any = parameter(_SCORING, default="loss")

    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    def fit(
        self,
        X: Any,
        y: Any,
        qid: Any = None,
        *,
        query_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
        eval_set: Any = None,
        eval_qid: Any = None,
        query_weight_eval_set: Any = None,
        callbacks: Sequence[Callback] = (),
    ) -> Self:
        """Train the model. If this raises, the estimator is unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. NaN marks a missing value. A Dask collection is trained on its
            cluster. A string in another argument names a column of X, which is then no feature.
        y : str or array-like of shape (n_samples,)
            The non-negative relevance grades. Higher is more relevant.
        qid : str or array-like of shape (n_samples,), default=None
            Rows with the same value, in any order, form one query. None makes all rows one query.
        query_weight : str or array-like of shape (n_samples,), default=None
            For each row, the weight of its query.
        X_val : array-like of shape (n_validation_samples, n_features), default=None
            Validation rows, for ``validation_score_`` and early stopping.
        y_val : str or array-like, default=None
            The targets of ``X_val``.
        qid_val : str or array-like of shape (n_validation_samples,), default=None
            The queries of ``X_val``. Required if ``qid`` and ``X_val`` are given.
        eval_set : list of (X, y) pairs, default=None
            Data sets to score after each iteration, for ``evals_result_``. The last one decides
            early stopping.
        eval_qid : list of array-like, default=None
            The queries of each pair in ``eval_set``. Required if ``qid`` holds values.
        query_weight_eval_set : list of array-like, default=None
            The ``query_weight`` of each pair in ``eval_set``, or None for an unweighted one.
        callbacks : sequence of callable, default=()
            Each is called with a :class:`~arrayboost.FitSoFar` after every iteration.

        Returns
        -------
        self
            The fitted estimator.
        """
        if qid is not None and not isinstance(qid, str):
            _check_scorer_receives_qid()
        return self._fit(
            X,
            callbacks,
            y=y,
            qid=qid,
            query_weight=query_weight,
            X_val=X_val,
            y_val=y_val,
            qid_val=qid_val,
            eval_sets=parse_eval_set(
                eval_set,
                sample_weight=("query_weight_eval_set", query_weight_eval_set),
                qid=("eval_qid", eval_qid),
            ),
        )

    def _create_targets(self, start: FitStart) -> Targets:
        return RankingTargets()

    def _train(
        self,
        context: FitContext,
        y: Any,
        qid: Any,
        query_weight: Any,
        X_val: Any,
        y_val: Any,
        qid_val: Any,
        eval_sets: Sequence[EvaluationInput],
    ) -> Fit:
        ndcg_at = int(self.ndcg_at)
        training, datasets, _ = build_evaluation_data(
            context,
            _build_dataset(context, context.matrix, y, query_weight, qid),
            EvaluationInput(X_val, y_val, qid=qid_val),
            eval_sets,
            partial(_build_evaluation_dataset, context, qid is not None),
        )
        scoring = resolve_scoring(
            self.scoring,
            context.start.result,
            context.targets,
            has_validation=bool(datasets),
            ndcg_at=ndcg_at,
        )

        config = GradientBoostingConfig(
            lambda backend, data: LambdaRank(backend, data, ndcg_at),
            IdentityLink(),
            {name: getattr(self, name, default) for name, default in DEFAULT_PARAMS.items()},
            TreeLimits.from_estimator(self),
            float(self.l2_regularization),
            float(self.subsample),
            l1_regularization=float(self.l1_regularization),
            min_child_weight=float(self.min_child_weight),
            colsample_bytree=float(self.colsample_bytree),
            metrics=scoring.metrics,
        )
        return bin_and_train(
            context,
            config,
            training,
            datasets,
            scoring_name=scoring.recorded_name,
            ndcg_at=ndcg_at,
            has_queries=qid is not None,
        )

    def predict(self, X: Any) -> Array:
        """Predict ranking scores.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,)
            Within a query, rows with higher scores rank first.
        """
        return self._predict(X, Output.RAW)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Predict ranking scores after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Yields
        ------
        array of shape (n_samples,)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.RAW)

    def score(self, X: Any, y: Any, qid: Any = None) -> float:
        """Compute the NDCG of the predicted ranking.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The non-negative relevance grades. Higher is more relevant.
        qid : str or array-like of shape (n_samples,), default=None
            Each row's query. Required if ``fit`` was given values as ``qid``.

        Returns
        -------
        float
            The mean NDCG of the queries. A query whose grades are all 0 scores 1.
        """
        result = self._get_fit_result()
        X, y, qid = self._resolve_names(X, y=y, qid=qid)
        if qid is None and result.has_queries:
            raise ValueError(
                "score needs qid, since fit had it; for a single query, pass a constant one. "
                + _ROUTING_ADVICE
            )
        predictions = to_host(compute_if_dask(self.predict(X)))
        shard = RowShard.create_single_process(len(predictions))
        grades = RankingTargets().encode(HOST, shard, check_targets(y, len(predictions)))
        queries = _encode_qid(HOST, qid, shard)
        ndcg_at = require_attribute(result.ndcg_at, "ndcg_at")
        return compute_ndcg(predictions, grades.astype(np.float64), queries, ndcg_at)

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

    def _create_estimators(self) -> HostArray:
        return create_tree_views(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _check_scorer_receives_qid() -> None:
    """Raise if the caller is a cross-validation that will call `score` without `qid`.

    scikit-learn turns an error in `score` into a warning and NaN, after which a search picks its
    first candidate. It does propagate errors from `fit`.
    """
    if not get_config()["enable_metadata_routing"] and is_called_by_default_scorer_cv():
        raise ValueError(
            "qid is passed to fit but not to score, which would treat each test fold as one "
            f"query. {_ROUTING_ADVICE}"
        )


def _build_dataset(
    context: FitContext, matrix: InputMatrix, y: Any, query_weight: Any, qid: Any
) -> RawDataset:
    queries = _encode_qid(context.backend.device, qid, matrix.shard)
    raw = context.build_dataset(matrix, y, query_weight, queries)
    _check_query_weights(raw, queries)
    return raw


def _build_evaluation_dataset(
    context: FitContext, has_qid: bool, inputs: EvaluationInput, is_x_val: bool
) -> RawDataset:
    if has_qid != (inputs.qid is not None):
        raise ValueError(f"Give both qid and {'qid_val' if is_x_val else 'eval_qid'}, or neither.")
    matrix = context.read_matrix(inputs.X)
    return _build_dataset(context, matrix, inputs.y, inputs.sample_weight, inputs.qid)


def _encode_qid(device: ArrayDevice, qid: Any, shard: RowShard) -> Array:
    """Return each local row's query index."""
    xp = device.xp
    if qid is not None:
        indices = device.to_device(
            encode_queries(check_vector(qid, "qid", shard.n_local_rows), shard)
        )
        return xp.astype(indices, xp.int32 if shard.n_rows < 2**31 else xp.int64)
    if np.count_nonzero(shard.partition_sizes) > 1:
        raise ValueError(
            "With no qid all rows are one query, which cannot be split across partitions. Pass "
            "qid, or give X one partition."
        )
    return device.full(shard.n_local_rows, 0, xp.int64)


def _check_query_weights(raw: RawDataset, all_queries: Array) -> None:
    """`all_queries` includes the rows of weight 0, which `raw` has dropped."""
    if raw.sample_weight is None:
        return
    queries, weights = to_host(raw.queries), to_host(raw.sample_weight)
    sizes = np.bincount(to_host(all_queries))
    query_weights = np.zeros(len(sizes))
    query_weights[queries] = weights
    is_constant = np.all(query_weights[queries] == weights)
    if not is_constant or sizes[query_weights > 0].sum() != len(queries):
        raise ValueError("query_weight must be the same for all the rows of a query.")
