"""Time and memory, each beside a yardstick from the same sitting."""
