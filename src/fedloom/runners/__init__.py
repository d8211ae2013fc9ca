"""The ways to walk the protocol: on one machine, or as one party among others."""
