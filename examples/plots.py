"""Plot a model of synthetic house sales, for the manual.

Usage: python examples/plots.py [OUTPUT_DIRECTORY]. The default directory is docs/images.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from arrayboost import GradientBoostingRegressor, plot

TOWN_EFFECTS = {"Ayr": -45, "Bath": 60, "Derby": -25, "Hull": -55, "Leeds": 0, "York": 40}


def make_sales(n_rows=2000):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 2000, n_rows)
    X = pd.DataFrame(
        {
            "floor area": rng.gamma(9, 11, n_rows).round(),
            "town": rng.choice(list(TOWN_EFFECTS), n_rows),
            "sold": pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D"),
            "garden": np.where(rng.random(n_rows) < 0.25, np.nan, rng.gamma(2, 60, n_rows).round()),
            "heating": rng.choice(["gas", "oil", "heat pump"], n_rows),
            "age": rng.integers(0, 120, n_rows),
        }
    )
    price = (
        100
        + 1.5 * X["floor area"]
        + X["town"].map(TOWN_EFFECTS)
        + 70 * (days > 900)
        - 0.3 * X["age"]
    )
    price += 0.15 * X["garden"].fillna(-200) + 20 * (X["heating"] == "heat pump")
    return X, price + rng.normal(0, 35, n_rows)


def save_figure(ax, path):
    """Save the figure as a palette PNG, which is a third of the size of an RGB one."""
    ax.figure.savefig(path, dpi=110)
    with Image.open(path) as image:
        quantized = image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE)
    quantized.save(path, optimize=True)


output_directory = (
    Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images"
)
output_directory.mkdir(exist_ok=True)
X, y = make_sales()
model = GradientBoostingRegressor(
    n_estimators=300, learning_rate=0.1, max_depth=4, n_iter_no_change=30, random_state=0
).fit(X, y)

print(model.describe())
save_figure(plot.learning_curves(model), output_directory / "learning-curves.png")
save_figure(plot.importances(model), output_directory / "importances.png")
save_figure(plot.tree(model, 0), output_directory / "tree.png")
save_figure(plot.shap_summary(model, X), output_directory / "shap-summary.png")
