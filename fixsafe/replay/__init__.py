"""Reads any engine's FIX logs, and says what happened to each order.

There are two passes. `index` follows each session's numbers, and sorts the messages about orders
into chains on disk. `tracker` then replays one chain at a time, so it does not matter how the
messages were spread over files, and memory holds little more than one result per order.
"""
