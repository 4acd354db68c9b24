"""Importing another library's trees through Treelite.

`readers` loads the original model into a `Source`: Treelite's model, and what Treelite omits.
`nodes` flattens its trees, `features` rewrites their splits in terms of encoders and bins, and
`assembly` builds the `Model`.
"""
