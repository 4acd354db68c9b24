"""What holds for every function of `arrayboost.plot`, and the line and bar charts."""

import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from arrayboost import AdaBoostClassifier, plot
from tests.helpers import make_dataset, make_frame, make_target
from tests.inspection.helpers import (
    ESTIMATOR_NAMES,
    SPECIAL_STRINGS,
    make_small_estimator,
    make_special_frame,
)
from tests.inspection.plots.helpers import (
    assert_no_overlap,
    fit_stump,
    get_row_labels,
    get_texts,
)

ROOT = Path(__file__).parents[3]


def test_matplotlib_is_imported_only_for_plots():
    script = """
import sys, arrayboost
assert "matplotlib" not in sys.modules and not hasattr(arrayboost, "plots")
sys.modules["matplotlib"] = None
try:
    arrayboost.plot
except ImportError as error:
    print(error)
del sys.modules["matplotlib"]
print(arrayboost.plot.tree.__name__)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.endswith("'plot' extra.\ntree\n"), result.stderr


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_plots_match_the_fitted_attributes(name):
    X, signal = make_frame()
    model = make_small_estimator(name)
    y = make_target(model, signal, 3)
    is_booster = "Boost" in name
    model.fit(X, y, **{"X_val": X, "y_val": y} if is_booster else {})
    left, middle, right = pyplot.subplots(1, 3)[1]

    assert plot.importances(model, ax=left) is left
    bars = dict(zip(get_row_labels(left), (bar.get_width() for bar in left.patches), strict=True))
    assert bars == dict(zip(X.columns, model.feature_importances_, strict=True))
    assert list(bars.values()) == sorted(bars.values(), reverse=True)

    assert plot.tree(model, -1, ax=middle) is middle
    last_tree = np.array(getattr(model, "estimators_", [model]), object).ravel()[-1]
    assert len(middle.patches) == last_tree.tree_.node_count

    if is_booster:
        assert plot.learning_curves(model, ax=right) is right
        curves = {line.get_label(): line.get_ydata() for line in right.lines}
        np.testing.assert_equal(curves, model.curves_)
    else:
        with pytest.raises(ValueError, match="no learning curves"):
            plot.learning_curves(model)
    assert len(pyplot.get_fignums()) == 1


def test_plots_are_the_same_on_every_device(to_device_backend):
    X, signal = make_dataset(80, missing=0.1)
    host, device = (
        make_small_estimator("GradientBoostingClassifier", n_estimators=1).fit(
            to_backend(X), to_backend(signal > 0)
        )
        for to_backend in (np.asarray, to_device_backend)
    )
    for draw in (plot.tree, plot.importances):
        assert get_texts(draw(device)) == get_texts(draw(host))
    np.testing.assert_equal(plot.learning_curves(device).lines[0].get_ydata(), host.train_score_)


def test_invalid_arguments_raise_and_create_no_figure():
    X, y = make_dataset()
    trees_model, external_model = (
        make_small_estimator("AdaBoostClassifier"),
        AdaBoostClassifier(LogisticRegression()),
    )
    with pytest.raises(NotFittedError):
        plot.tree(trees_model)
    with pytest.raises(TypeError, match="not a LogisticRegression"):
        plot.importances(LogisticRegression())
    trees_model.fit(X, y > 0), external_model.fit(X, y > 0)
    deep = make_small_estimator("DecisionTreeRegressor", max_depth=None).fit(X, y)
    for draw, message in [
        (lambda: plot.learning_curves(trees_model), "X_val"),
        (lambda: plot.tree(external_model), "not arrayboost's trees"),
        (lambda: plot.importances(external_model), "permutation_importance"),
        (lambda: plot.importances(trees_model, max_columns=0), "max_columns"),
        (lambda: plot.tree(trees_model, 3), "index must be an integer from 0 to 2"),
        (lambda: plot.tree(trees_model, root=99), "root must be"),
        (lambda: plot.tree(trees_model, max_depth=1.5), "max_depth must be"),
        (lambda: plot.tree(deep, max_depth=None), "Lower max_depth"),
        (lambda: plot.shap_summary(external_model, X), "trees"),
        (lambda: plot.shap_summary(trees_model, X, output="cat"), r"one of \[False, True\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
    assert not pyplot.get_fignums()


def test_learning_curves_mark_the_best_iteration():
    model = make_small_estimator("GradientBoostingRegressor", n_estimators=200, n_iter_no_change=4)
    train, _, best_line = plot.learning_curves(model.fit(*make_dataset())).lines
    assert best_line.get_xdata()[0] == model.n_estimators_ < train.get_xdata()[-1]
    assert train.get_xdata()[0] == 1


def test_learning_curves_skip_unrecorded_iterations():
    X, y = make_dataset()
    model = make_small_estimator("GradientBoostingRegressor", warm_start=True).fit(X, y)
    model.set_params(n_estimators=5).fit(X, y, X_val=X, y_val=y)
    train, validation = (line.get_ydata() for line in plot.learning_curves(model).lines)
    assert np.isfinite(train).all()
    assert np.isnan(validation).tolist() == [True] * 3 + [False] * 2


def test_importances_sum_the_omitted_columns():
    ax = plot.importances(
        make_small_estimator("RandomForestRegressor").fit(*make_dataset()), max_columns=1
    )
    assert get_row_labels(ax) == ["x0", "4 other columns"]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


@pytest.mark.parametrize("draw", [plot.importances, plot.tree, plot.shap_summary])
def test_special_characters_are_escaped_and_fit_the_figure(draw):
    X, y = make_special_frame()
    model = make_small_estimator("GradientBoostingClassifier").fit(X, y)
    ax = draw(model, X) if draw is plot.shap_summary else draw(model)
    assert_no_overlap(ax)
    assert max(ax.figure.get_size_inches()) < 14
    assert all(text.isprintable() for text in get_texts(ax) + get_row_labels(ax))


@pytest.mark.parametrize("draw", [plot.importances, plot.tree, plot.shap_summary])
def test_dollar_signs_are_not_parsed_as_mathtext(draw):
    X = pd.DataFrame({SPECIAL_STRINGS[1]: ["_$a$", "b", "b", "b"]})
    model = make_small_estimator("DecisionTreeClassifier").fit(X, ["$x$", "$y$", "$y$", "$y$"])
    ax = draw(model, X) if draw is plot.shap_summary else draw(model)
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    expected = [r"$\frac{a$", *([] if draw is plot.importances else ["_$a$", "$y$"])]
    assert all(re.search(f"{re.escape(text)}.*</text>", svg.getvalue()) for text in expected)


def test_missing_glyphs_use_a_fallback_font_or_are_escaped(monkeypatch):
    fonts = mpl.font_manager.fontManager
    bundled = [font for font in fonts.ttflist if font.fname.startswith(mpl.get_data_path())]
    monkeypatch.setattr(fonts, "ttflist", bundled)
    ax = plot.importances(fit_stump(pd.DataFrame({"日の": [0, 1]}), [0, 1]))
    assert get_row_labels(ax) == [r"\u65e5の"]
    assert_no_overlap(ax)


def test_example_draws_the_images_of_the_docs(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["plots.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "plots.py"))
    shown = re.findall(r"\(images/(.+?)\)", (ROOT / "docs" / "plots.md").read_text("utf-8"))
    assert sorted(shown) == sorted(path.name for path in tmp_path.iterdir())
