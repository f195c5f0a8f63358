"""Models that run in this process, on torch. Imported only once something must be computed."""
