"""Truncation of a fitted model to its first iterations."""

from dataclasses import replace

from arrayboost.backends.records import FlatTrees
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.estimator_ensemble import EstimatorEnsemble
from arrayboost.model.fit_result import FitResult
from arrayboost.model.linear_terms import slice_terms
from arrayboost.model.links import MeanLink, WeightedMedianLink
from arrayboost.model.model import Model


def truncate_model(model: Model, n_iterations: int) -> Model:
    """Return a model that predicts as `model` does after `n_iterations`."""
    weights, link = model.estimator_weights, model.link
    if weights is not None:
        weights = weights[:n_iterations]
    if isinstance(link, WeightedMedianLink):
        link = WeightedMedianLink(link.weights[:n_iterations])
    elif isinstance(link, MeanLink):
        link = MeanLink(n_iterations * link.n_trees // model.n_iterations)
    ensemble = _truncate_ensemble(model.ensemble, n_iterations)
    # Survival curves are estimated from the risks of the whole model.
    model = replace(model, survival_curves=None)
    return replace(model, ensemble=ensemble, link=link, estimator_weights=weights)


def truncate_fit_result(result: FitResult, n_iterations: int) -> FitResult:
    """Drop the later iterations' history, and the scores that describe the whole model."""
    chosen = result.chosen_params
    if chosen and "n_estimators" in chosen:
        chosen = {**chosen, "n_estimators": n_iterations}
    return replace(
        result,
        history=result.history.truncate(n_iterations),
        segments=tuple(s for s in result.segments if s.first_iteration < n_iterations),
        stop_reason=result.stop_reason and f"the model was truncated to iteration {n_iterations}",
        resume_state=None,
        chosen_params=chosen,
        cv_score=None,
        out_of_bag=None,
    )


def _truncate_ensemble(
    ensemble: TreeEnsemble | EstimatorEnsemble, n_iterations: int
) -> TreeEnsemble | EstimatorEnsemble:
    """The arrays are copied, so that the result does not keep the later trees in memory."""
    if isinstance(ensemble, EstimatorEnsemble):
        return replace(ensemble, estimators=ensemble.estimators[:n_iterations])
    nodes, values, offsets, bitsets = ensemble.trees
    offsets = offsets[: 1 + ensemble.n_initial_trees + n_iterations * ensemble.trees_per_iteration]
    n_nodes = offsets[-1]
    parts = nodes[:n_nodes], values[:, :n_nodes], offsets, bitsets[: 4 * n_nodes]
    return replace(
        ensemble,
        trees=FlatTrees(*(part.copy() for part in parts)),
        gains=ensemble.gains[:n_nodes].copy(),
        covers=ensemble.covers[:n_nodes].copy(),
        terms=slice_terms(ensemble.terms, 0, n_nodes),
    )
