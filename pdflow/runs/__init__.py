"""The stored folder of a played run, an imported log or a probe, in every format."""
