"""The rules of the dilemma, free of any input or output."""
