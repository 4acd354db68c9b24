"""Model files, whose format docs/model-files.md specifies, and export to other formats.

An exporter is a function of a `Model`, in a subpackage such as `onnx`. A method of
`BaseTreeEstimator` calls it.
"""
