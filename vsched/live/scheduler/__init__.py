"""`vsched run`: the scheduling queue and loop, and the server around them."""
