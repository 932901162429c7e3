"""Reads banks. Callers import `reader`, and `native` for the record that hardbank writes."""
