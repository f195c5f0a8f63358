"""Intervals, tests and corrections. They take arrays, and know no game."""
