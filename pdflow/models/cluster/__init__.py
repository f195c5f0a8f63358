"""Models on Dask workers. The driver alone plays the games, and writes the cache and the run."""
