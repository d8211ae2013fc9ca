"""One module for each step of the protocol. A step reads, calls the maths, and writes."""
