"""Callbacks of the training loop: evaluation, early stopping and progress."""
