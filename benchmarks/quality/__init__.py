"""How well the weighting finds faults, and what it costs sound sites."""
