"""Gradient boosting, with a tree for each output or one tree for all outputs."""
