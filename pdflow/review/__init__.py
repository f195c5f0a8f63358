"""Looking into a finished run: loading, replay, audit and what-if."""
