"""FIX dictionaries and venue profiles, as data."""
