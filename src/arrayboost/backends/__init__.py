"""Backends: the operations that the Array API cannot express, or cannot express efficiently.

`interface` specifies them, and `reference`, `cpu` and `cuda` each implement all of them. The three
give bit-identical results, because they share the scalar math in `common` and sum only integers
across rows.

A backend may also implement `fused_growth`, `fused_boosting` and `allreduce`. `selection` creates
the backend for an input, and `host` has the compiled routines that every backend runs on the CPU.
"""
