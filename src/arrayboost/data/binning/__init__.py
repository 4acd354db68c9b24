"""Converting numeric features to bin indices."""
