"""Reads recorded answers. Callers import `reader`, `leaderboard` and `fit`."""
