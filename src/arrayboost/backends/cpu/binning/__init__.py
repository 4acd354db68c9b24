"""Finding bin thresholds and converting values to bin indices."""
