"""Scripted servers for the vendors' own APIs. Each takes the same scripts as ModelServer."""
