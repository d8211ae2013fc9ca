"""In the federation file: `model: loans_model:make`."""

from torch import nn


def make(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.GELU(), nn.Linear(16, outputs))
