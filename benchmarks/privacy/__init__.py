"""What `privacy.epsilon` costs, and whether it holds."""
