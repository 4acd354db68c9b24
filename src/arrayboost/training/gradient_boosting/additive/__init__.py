"""The additive model that boosting may start from: a smooth function of each feature, summed.

Trees approximate a smooth trend in many features with much variance, which dominates their error
on small tables. A ridge regression on splines fits that trend, and the trees then fit the rest.
Each function is constant within a bin, so it is stored as one tree, and needs no other code to be
predicted, explained or exported.

`basis` defines the splines, `ridge_path` fits their coefficients, and `trees` converts those.
"""
