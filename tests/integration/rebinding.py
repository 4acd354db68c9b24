"""A pytest plugin that replaces `sklearn.ensemble`'s estimators with arrayboost's."""

from collections import defaultdict

import sklearn.ensemble

import arrayboost

_EXTRA_TREES_KEYWORDS = ("ExtraTrees", "RandomTrees", "random_trees", "random_hasher")

for name in set(arrayboost.__all__) & set(sklearn.ensemble.__all__):
    setattr(sklearn.ensemble, name, getattr(arrayboost, name))


def pytest_addoption(parser):
    parser.addoption("--one-case", action="store_true", help="run one case of each test function")
    parser.addoption("--omit", default="", help="test functions to deselect, without `test_`")


def pytest_collection_modifyitems(config, items):
    """Deselect the tests of extra trees, which would pass without running arrayboost."""
    extra_trees_prefixes = ("test_distribution", "test_importances_asymptotic", "test_extratrees")
    omitted_names = {f"test_{name}" for name in config.getoption("omit").split()}
    items[:] = [
        item
        for item in items
        if not any(keyword in item.name for keyword in _EXTRA_TREES_KEYWORDS)
        and not item.name.startswith(extra_trees_prefixes)
        and item.originalname not in omitted_names
    ]
    if config.getoption("one_case"):
        cases = defaultdict(list)
        for item in items:
            cases[item.function].append(item)
        # The index varies, so that the cases do not all have the same estimator.
        items[:] = [group[index % len(group)] for index, group in enumerate(cases.values())]
