"""The FIX session layer, in both roles. Pure."""
