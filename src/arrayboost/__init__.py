"""Boosted trees and forests on NumPy or CuPy, with the same model on both."""

from importlib import import_module
from types import ModuleType

from arrayboost.estimators.adaboost.classifier import AdaBoostClassifier
from arrayboost.estimators.adaboost.regressor import AdaBoostRegressor
from arrayboost.estimators.conversion import convert
from arrayboost.estimators.forest import RandomForestClassifier, RandomForestRegressor
from arrayboost.estimators.gradient_boosting.classifier import GradientBoostingClassifier
from arrayboost.estimators.gradient_boosting.regressor import GradientBoostingRegressor
from arrayboost.estimators.gradient_boosting.survival import GradientBoostingSurvival
from arrayboost.estimators.loading import load
from arrayboost.estimators.ranker import GradientBoostingRanker
from arrayboost.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from arrayboost.model.fit_result import FitResult
from arrayboost.model.model import Model
from arrayboost.objectives.custom import CustomLoss
from arrayboost.objectives.metrics import Metric
from arrayboost.training.user_callbacks import Checkpoint, FitSoFar

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "Checkpoint",
    "CustomLoss",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "FitResult",
    "FitSoFar",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "GradientBoostingSurvival",
    "Metric",
    "Model",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "convert",
    "load",
]
__version__ = "0.3.0"


def __getattr__(name: str) -> ModuleType:
    # matplotlib is optional, and slow to import.
    if name == "plot":
        return import_module("arrayboost.plot")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
