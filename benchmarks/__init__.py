"""Comparisons of time, memory and test loss with other libraries.

Run `python -m benchmarks --help`. `datasets`, `jobs`, `libraries`, `measurement`, `report` and
`chart` are shared code, `bonsai` and `falcata` are adapters, and the other modules are commands."""
