"""FIX in: order systems log on to the gateway as to a venue. No I/O happens here."""
