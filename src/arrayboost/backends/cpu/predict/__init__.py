"""Tree traversal, prediction and SHAP values."""
