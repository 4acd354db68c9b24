"""Export of a `Model` to ONNX. `export.export_to_onnx` is the entry point.

The graph has four stages, each with its module: `inputs`, `features`, `trees` and `links`.
"""
