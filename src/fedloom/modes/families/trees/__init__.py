"""Boosted trees. Sites send histograms of their gradients."""
