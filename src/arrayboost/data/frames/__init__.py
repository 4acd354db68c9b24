"""Adapters that read the columns of pandas, Polars and Arrow data frames."""
