"""Calls through the vendors' batch APIs. docs/batches.md describes them."""
