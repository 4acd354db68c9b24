"""The collaborators of `fit`, which turn its arguments into validated datasets."""
