"""The federation file: its keys, how it is read, and the job that all copies share."""
