"""Checks banks and compares their versions, with no model call."""
