"""The parts of `python -m benchmarks.gpu`: its cases, data, measurements, workers and report."""
