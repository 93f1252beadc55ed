"""A doubled order and its prevention, with the real gateway against the simulated venue."""
