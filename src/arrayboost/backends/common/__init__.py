"""Scalar math and search rules, written once and compiled for every backend."""
