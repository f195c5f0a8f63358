"""Playing: the players, one game, and all games at once."""
