"""REST venues, without I/O: what to ask of ccxt, and what the raw replies mean."""
