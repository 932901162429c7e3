"""The commands that read, check, compare and export banks."""
