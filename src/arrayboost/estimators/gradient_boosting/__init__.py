"""Gradient boosting for classification and regression, and the parts that the ranker shares."""
