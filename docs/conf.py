"""Sphinx configuration. `ci/docs` builds the manual, and any warning fails the build."""

project = "arrayboost"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
html_theme = "furo"
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
