"""Deterministic simulation: the real engine and store against the simulated venue, from a seed."""
