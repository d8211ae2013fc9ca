"""A site's rows: how they are read, what is said of them, and how they become model inputs."""
