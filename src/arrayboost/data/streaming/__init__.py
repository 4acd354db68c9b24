"""Reading a Polars `LazyFrame` or an Arrow dataset in batches, in several verified passes."""
