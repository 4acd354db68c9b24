"""Losses with their links and gradients, validation metrics, and the scores of `score`."""
