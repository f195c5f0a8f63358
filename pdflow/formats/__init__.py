"""How an experiment and its games are stored, in each version of the run folder."""
