"""Markdown tables of the results, and of their ratios between libraries."""

from collections import defaultdict
from statistics import geometric_mean

from benchmarks.measurement import Result

ARRAYBOOST = "arrayboost"
LOSS_TOLERANCE = 1.005
NEGLIGIBLE_LOSS = 1e-9
HEADER = """
| Dataset | Library | Fit (s) | Predict (ms) | Peak memory (MB) | Test loss |
| --- | --- | ---: | ---: | ---: | ---: |"""


def format_row(dataset_name: str, library: str, result: Result) -> str:
    times = f"{result.fit_seconds:.3f} | {result.predict_seconds * 1e3:.1f}"
    megabytes = result.peak_bytes / 1e6
    return f"| {dataset_name} | {library} | {times} | {megabytes:.0f} | {result.loss:.5g} |"


def format_summary(results_by_dataset: dict[str, dict[str, Result]]) -> str:
    lines = [
        "\n| Dataset | Fastest eligible peer | Its fit ÷ ours | XGBoost's predict ÷ ours "
        "| Our loss ÷ the best peer's |",
        "| --- | --- | ---: | ---: | ---: |",
    ]
    loss_ratios_by_peer = defaultdict(list)
    for dataset_name, results in results_by_dataset.items():
        result, fit_cells, predict_cell = results[ARRAYBOOST], "none | ", ""
        if peer := select_fastest_peer(results):
            fit_cells = f"{peer} | {results[peer].fit_seconds / result.fit_seconds:.1f}"
        if "xgboost" in results:
            predict_cell = f"{results['xgboost'].predict_seconds / result.predict_seconds:.1f}"
        peers = [name for name in results if name != ARRAYBOOST]
        for name in peers:
            loss_ratios_by_peer[name].append(compute_loss_ratio(result, results[name]))
        max_ratio = max((loss_ratios_by_peer[name][-1] for name in peers), default=1)
        lines.append(f"| {dataset_name} | {fit_cells} | {predict_cell} | {max_ratio:.4f} |")
    lines.append("")
    for peer, ratios in loss_ratios_by_peer.items():
        lines.append(f"- Our test loss ÷ {peer}'s, geometric mean: {geometric_mean(ratios):.4f}")
    return "\n".join(lines)


def compute_loss_ratio(result, peer_result):
    return max(result.loss, NEGLIGIBLE_LOSS) / max(peer_result.loss, NEGLIGIBLE_LOSS)


def select_fastest_peer(results):
    """Return the fastest peer whose loss is at most `LOSS_TOLERANCE` times arrayboost's.

    XGBoost is always eligible, and so is a peer that is the only one.
    """
    peers = [name for name in results if name != ARRAYBOOST]
    max_loss = results[ARRAYBOOST].loss * LOSS_TOLERANCE
    eligible_peers = [
        name
        for name in peers
        if name == "xgboost" or len(peers) == 1 or results[name].loss <= max_loss
    ]
    return min(eligible_peers, key=lambda name: results[name].fit_seconds, default=None)
