"""The FIX route: order entry, correlation and logon. It does no I/O."""
