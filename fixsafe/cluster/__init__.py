"""Several gateways on one journal in PostgreSQL: one leads, and the others stand by."""
