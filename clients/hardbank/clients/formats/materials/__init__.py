"""Reads subtitles and other timed text, and finds video files. Callers import `reader`."""
