"""Models and frames for tests of how one column is encoded."""

import pandas as pd

from arrayboost import DecisionTreeRegressor, GradientBoostingRegressor

BOOSTER = GradientBoostingRegressor(n_estimators=20, learning_rate=0.3, max_depth=3, n_jobs=1)
TREE = DecisionTreeRegressor(n_jobs=1)


def make_column(values):
    return pd.DataFrame({"x": values})
