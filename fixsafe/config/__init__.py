"""The configuration's types and loading."""
