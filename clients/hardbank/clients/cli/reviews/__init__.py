"""The commands for the review queue."""
