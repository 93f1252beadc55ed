"""A FIX gateway that never places an order twice and never loses one."""
