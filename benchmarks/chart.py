"""The README's bar chart of the speedups that `benchmarks.survey` measures."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

BAR_COLOR, LINE_COLOR = "#3b75af", "#333333"


def save_speedup_chart(ratios: dict[str, float], path: Path) -> None:
    names = sorted(ratios, key=ratios.get, reverse=True)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(
        ax.bar(names, [ratios[name] for name in names], color=BAR_COLOR), fmt="%.1f", size=7
    )
    ax.axhline(1, color=LINE_COLOR, linewidth=0.8)
    ax.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor", size=7)
    ax.set_ylabel("Speedup")
    ax.set_title(
        "Fitting on CPU cores, against the fastest peer that is as accurate "
        f"(geometric mean {geometric_mean(ratios.values()):.1f})",
        size=10,
    )
    ax.margins(x=0.01, y=0.08)
    ax.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
