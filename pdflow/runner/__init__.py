"""Playing: the driver, the scheduler, and the live run, replay and what-if that use them."""
