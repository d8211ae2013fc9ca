"""Boosted trees, grown many at once from sums over the sites. NumPy only."""
