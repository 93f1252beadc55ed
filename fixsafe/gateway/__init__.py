"""The turn that joins core, store and routes."""
