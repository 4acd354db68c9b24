"""Converting columns to numeric features."""
