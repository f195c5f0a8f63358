"""The run folder: writing, reading and verifying it. Private to pdflow; knows no game."""
