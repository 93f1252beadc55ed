"""Ways to a venue: each a protocol and a thin transport."""
