"""Reads and writes the files that users bring: banks, predictions and materials. See docs/files.md."""
