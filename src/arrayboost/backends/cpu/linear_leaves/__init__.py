"""Linear leaves, whose path values, moments and terms `common.linear_terms` defines.

`rows` has the passes over rows. `tables` and `regression` work on one tree's nodes between those
passes, for every backend.
"""
