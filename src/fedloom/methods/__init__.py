"""The maths, as pure functions on arrays.

A "claim" here is one of patent CN114564746's, on weighting sites by their contribution.
"""
