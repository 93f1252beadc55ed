"""Simulated venues and faults."""
