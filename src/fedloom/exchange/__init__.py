"""Sealed messages in a folder or a bucket: the only state that a training has."""
