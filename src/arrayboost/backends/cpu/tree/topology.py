"""The gains and covers of a finished tree, from its leaf sums. This runs for every backend."""

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    get_feature,
    get_left_child,
    send_missing_to_heavier_child,
)
from arrayboost.backends.common.split_math import (
    compute_entropy_term,
    compute_node_score,
    soft_threshold,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel


@jit_inline
def _score_node(
    sums: HostArray,
    node: int,
    scales: tuple[float, float],
    l1: float,
    l2: float,
    use_entropy: bool | None,
) -> float:
    hessian, score = sums[1, node] / scales[0], 0.0
    for stat in range(2, len(sums)):
        gradient = sums[stat, node] / scales[1]
        if use_entropy is None:
            gradient = soft_threshold(gradient, l1)
            score += compute_node_score(gradient, hessian, l2) * gradient
        else:
            score += compute_entropy_term(gradient, hessian)
    return score if hessian > 0 else 0.0


@jit_inline
def compute_gains_and_covers(
    nodes: HostArray,
    sums: HostArray,
    scales: tuple[float, float],
    l1: float,
    l2: float,
    use_entropy: bool | None,
    has_no_missing: HostArray,
    gains: HostArray,
    covers: HostArray,
) -> None:
    """Write each node's gain and its fraction of the total weight to `gains` and `covers`.

    `sums` is (statistic, node) and holds each leaf's quantized weight, hessian and gradients. It is
    filled in for the split nodes. `scales` are those of the hessian and the gradients.
    `use_entropy` is True or None, so that only one branch is compiled.

    A split on a feature that `has_no_missing` training values is updated in `nodes` to send missing
    values to the child with more weight. The split search knows only hessians.
    """
    for node in range(len(nodes) - 1, -1, -1):
        left = get_left_child(nodes[node])
        for stat in range(len(sums) if left else 0):
            sums[stat, node] = sums[stat, left] + sums[stat, left + 1]
        gains[node] = _score_node(sums, node, scales, l1, l2, use_entropy)
    for node in range(len(nodes)):
        left, covers[node] = get_left_child(nodes[node]), sums[0, node] / max(sums[0, 0], 1)
        # Children have higher indices, so their elements of `gains` are still scores.
        gains[node] = max(gains[left] + gains[left + 1] - gains[node], 0.0) if left else 0.0
        if left and has_no_missing[get_feature(nodes[node])]:
            nodes[node] = send_missing_to_heavier_child(
                nodes[node], sums[0, left], sums[0, left + 1]
            )


finalize_topology = jit_kernel(compute_gains_and_covers)
