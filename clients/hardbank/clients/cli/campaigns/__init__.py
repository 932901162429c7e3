"""The commands that start, follow and explain campaigns."""
