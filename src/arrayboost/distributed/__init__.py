"""Running one function in lockstep on the Dask workers that hold the partitions of a dataset.

`placement` persists the partitions, `attempt` runs and monitors one task per worker, and
`transport` carries their messages. `fit_client` and `fit_worker` are the two sides of a fit that
is built on those. `partitions` maps a function lazily, for prediction.
"""
