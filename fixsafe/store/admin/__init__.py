"""What an operator does to a store: verify, back up, archive and export."""
