"""Reads English and Chinese text as clauses, and compares them."""
