"""What keeps one site's numbers from the others: masks, rotations, and one gate."""
