"""What a step works with: its party, that party's data, and what the others have sent."""
