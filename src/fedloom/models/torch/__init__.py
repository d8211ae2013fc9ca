"""Linear models, networks and users' own modules: the home of torch."""
