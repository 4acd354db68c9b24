"""The Array API backend: the oracle for the others, and the fallback for other array libraries.

It favors clarity over speed. Every histogram is built from its node's rows, without a pool or
subtraction, so it checks those optimizations in the other backends.
"""
