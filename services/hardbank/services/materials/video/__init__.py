"""Reads video files. `videos` runs the work off the event loop."""
