"""Inspecting a fitted `Model`: its description, the structure of its trees, and plots."""
