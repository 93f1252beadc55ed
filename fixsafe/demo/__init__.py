"""The problem and the cure, played out by the real gateway against the simulated venue."""
