"""Orders, IDs, chains and recovery. Pure, and knows no FIX tag."""
