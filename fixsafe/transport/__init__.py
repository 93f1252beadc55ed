"""The I/O of routes: sockets, HTTP and ccxt."""
