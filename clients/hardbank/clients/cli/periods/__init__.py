"""The commands that evaluate a solver and compare its periods."""
