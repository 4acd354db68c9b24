"""Small estimators, and strings that need escaping in a terminal, in HTML or in a plot."""

import numpy as np
import pandas as pd

import arrayboost

SPECIAL_STRINGS = [
    "<script>alert(1)</script>",
    r"$\frac{a$ &amp; \(b\)",
    "two\nlines\t\x00\x1b[31m",
    "long " * 200 + "end",
    "日本語の列",
    "",
    "_x\u202e" + "\u0301" * 40,
    'grün, "Ω" $5 or $6',
]

ESTIMATOR_NAMES = [
    name for name in arrayboost.__all__ if name.endswith(("Classifier", "Regressor", "Ranker"))
]


def make_small_estimator(name, **parameters):
    model = getattr(arrayboost, name)()
    defaults = {
        "n_estimators": 3,
        "learning_rate": 0.3,
        "max_depth": 3,
        "n_jobs": 1,
        "random_state": 0,
    }
    accepted = {name: defaults[name] for name in defaults.keys() & model.get_params()}
    return model.set_params(**accepted | parameters)


def make_special_frame(n_rows=400):
    """The special strings are the column names, the labels, and every second column's values."""
    rng, texts = np.random.default_rng(0), np.array(SPECIAL_STRINGS, object)
    codes = rng.integers(0, len(texts), (len(texts), n_rows))
    X = pd.DataFrame({name: texts[codes[k]] if k % 2 else codes[k] for k, name in enumerate(texts)})
    return X, texts[codes.sum(axis=0) // 4 % 3]
