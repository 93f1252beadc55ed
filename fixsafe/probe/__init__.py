"""Finds out, on a venue's test environment, what its documents leave open."""
