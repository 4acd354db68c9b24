"""Cross-validation, and its two uses: resolving "auto" parameters and calibrating quantiles."""
