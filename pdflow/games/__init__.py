"""Games, their rules and draws, and what a seat sees. Nothing here does any input or output."""
