"""Backpropagation through the built-in models, without autograd.

On small batches autograd's bookkeeping costs as much as the arithmetic. Here all weights lie in
one vector, so an optimizer's step is a few calls, and plain SGD adds each layer's gradient to its
weights within the matrix product.
"""

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fedloom.learning.examples import Examples
from fedloom.learning.network import Network

Layers = list[tuple[Tensor, Tensor]]


class DenseGradients:
    """Of `Network.loss`. From here on, the network's parameters are views of `weights`."""

    def __init__(self, network: Network, examples: Examples) -> None:
        self.weights = parameters_to_vector(network.parameters).detach()
        vector_to_parameters(self.weights, network.parameters)
        self._network, self._examples = network, examples
        self._gradient = torch.empty_like(self.weights)
        self._layers, self._gradients = self._views(self.weights), self._views(self._gradient)

    def gradient(self, rows: Tensor) -> Tensor:
        """Valid until the next call."""
        self._backpropagate(rows, self._gradients, kept=0, scale=1.0)
        return self._gradient

    def descend(self, rows: Tensor, rate: float) -> None:
        self._backpropagate(rows, self._layers, kept=1, scale=-rate)

    @torch.inference_mode()
    def _backpropagate(self, rows: Tensor, into: Layers, *, kept: int, scale: float) -> None:
        values = [self._examples.inputs(rows).flatten(1).to(self.weights)]
        for matrix, bias in self._layers[:-1]:
            values.append(torch.nn.functional.linear(values[-1], matrix, bias).relu_())
        error = self._output_error(torch.nn.functional.linear(values[-1], *self._layers[-1]), rows)
        scale /= len(rows)
        ones = error.new_ones(len(rows))
        for depth in reversed(range(len(into))):
            layer_error = error.T
            if depth:  # before this layer's weights change
                error = (error @ self._layers[depth][0]).mul_(values[depth].sign())
            into[depth][0].addmm_(layer_error, values[depth], beta=kept, alpha=scale)
            into[depth][1].addmv_(layer_error, ones, beta=kept, alpha=scale)

    def _output_error(self, scores: Tensor, rows: Tensor) -> Tensor:
        """For each of the three losses, the prediction less the target."""
        examples = self._examples
        if examples.classes:
            scores = scores.sigmoid_() if examples.classes == 2 else scores.softmax(1)
        error = scores.sub_(examples.targets(rows).to(scores))
        return (
            error
            if examples.weights is None
            else error.mul_(examples.weights[rows, None].to(error))
        )

    def _views(self, vector: Tensor) -> Layers:
        parameters = self._network.parameters
        pieces = vector.split([parameter.numel() for parameter in parameters])
        views = [piece.view_as(like) for piece, like in zip(pieces, parameters, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))
