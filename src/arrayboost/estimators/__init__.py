"""scikit-learn's interface: parameters, input checks, fitted attributes and prediction methods."""
