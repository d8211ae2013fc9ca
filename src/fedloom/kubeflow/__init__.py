"""What pipelines need besides their wiring: pods, keys, checks and the backend's API."""
