"""Reading the content of a plot back from its axes."""

from itertools import combinations

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.legend import Legend

from tests.inspection.helpers import make_small_estimator


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_legends(ax):
    """Return each legend's colors by label."""
    return [
        {text.get_text(): handle.get_color() for text, handle in zip(*entries, strict=True)}
        for entries in ((artist.texts, artist.legend_handles) for artist in ax.findobj(Legend))
    ]


def get_points(ax, row):
    """Return the x coordinates and colors of a swarm's points, from left to right."""
    swarm = ax.collections[row]
    x, colors = np.array(swarm.get_offsets()[:, 0]), list(map(to_hex, swarm.get_facecolors()))
    return np.sort(x), np.array(colors)[np.argsort(x)]


def fit_stump(X, y):
    return make_small_estimator("DecisionTreeRegressor", max_depth=1).fit(X, y)


def assert_no_overlap(ax):
    """All text is inside the figure, nothing overlaps, and a tree's boxes contain their text."""
    ax.figure.canvas.draw()
    shown = [*ax.texts, *ax.findobj(Legend), *(ax.get_yticklabels() if ax.axison else [])]
    extents = [artist.get_window_extent() for artist in shown]
    assert all(ax.figure.bbox.padded(1).count_contains(artist.corners()) == 4 for artist in extents)
    assert not any(one.padded(-2).overlaps(other) for one, other in combinations(extents, 2))
    boxes = [] if ax.axison else [patch.get_window_extent() for patch in ax.patches]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    for box in boxes:
        assert all(text.x1 < box.x1 for text in extents if box.contains(text.x0, text.y0))
