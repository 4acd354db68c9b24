"""Fitted models: their trees, prediction and SHAP values."""
