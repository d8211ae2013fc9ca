"""What a training leaves: its records, summary and model, and the checks on them."""
