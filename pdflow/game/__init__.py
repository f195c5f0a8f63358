"""Games, states, policies and the drivers that step them, free of any input or output."""
