"""What keeps one site's numbers from the others: masks, rotations, and the gate for all it sends."""
