"""Counts, alerts and systemd's notifications. None of it may make a turn wait."""
