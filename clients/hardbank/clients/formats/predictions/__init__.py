"""Reads recorded answers. Callers import `reader`."""
