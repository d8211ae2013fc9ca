"""One model that all sites improve together, in horizontal and hybrid mode."""
