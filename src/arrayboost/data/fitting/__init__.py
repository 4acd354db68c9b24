"""Fitting a `BinMapper` to the training rows: its encoders, target encodings and thresholds."""
