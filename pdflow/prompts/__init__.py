"""Text out: from a seat's view of a game to the messages that a model reads."""
