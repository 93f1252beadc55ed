"""A QuickFIX application that trades through the gateway, or without it, while faults strike."""
