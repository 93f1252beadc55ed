"""Profiles, and the translation between the orders core and a venue's messages. Pure."""
