"""What a site sends and gets, in each mode."""
