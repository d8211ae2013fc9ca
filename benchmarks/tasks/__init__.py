"""Tasks whose target is more than one label a row."""
