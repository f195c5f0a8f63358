"""Requests, their keys and the write-once store. Private to pdflow; knows no game."""
