"""Brokers' trade and holdings files, and holding our fills against them."""
