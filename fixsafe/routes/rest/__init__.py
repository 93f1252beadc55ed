"""The route to REST venues through ccxt. Only `exchange` and `http` need the extra, or do I/O."""
