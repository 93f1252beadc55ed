"""Bytes to FIX messages and back. Pure."""
