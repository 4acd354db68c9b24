"""Conversion to and from Treelite, the exchange format of tree ensembles."""
