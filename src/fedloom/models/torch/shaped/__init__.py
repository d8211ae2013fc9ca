"""Networks whose target has a shape: how outputs meet it, and their scores, checks and evidence."""
