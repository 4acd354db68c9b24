"""Inferring and parsing the formats of numbers and times that are stored as text."""
