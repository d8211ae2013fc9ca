"""Sites hold different columns about the same people."""
