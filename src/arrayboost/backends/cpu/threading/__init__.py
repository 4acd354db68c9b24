"""Parallel loops: the thread pool, calls by function pointer, and chunks of rows."""
