"""Reads banks. Callers import `reader`."""
