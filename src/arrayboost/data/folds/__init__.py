"""Grouping related rows into entities, and assigning those to cross-validation folds."""
