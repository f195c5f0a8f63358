"""Logs from outside pdflow: a table of moves, read into games."""
