"""Backpropagation through the built-in models, without autograd.

On small batches autograd's bookkeeping costs as much as the arithmetic. Here all weights lie in
one vector, so an optimizer's step is a few calls, and plain SGD adds each layer's gradient to its
weights within the matrix product. Every call that a batch makes counts: each takes microseconds.
"""

from collections.abc import Iterable
from functools import cache

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fedloom.learning.examples import Examples
from fedloom.learning.models import Dense
from fedloom.learning.network import Network

Layers = list[tuple[Tensor, Tensor]]


class DenseGradients:
    """Of `Network.loss`. From here on, the network's parameters are views of `weights`."""

    @staticmethod
    def suit(network: Network) -> bool:
        return type(network.module) is Dense and network.own_loss is None

    def __init__(self, network: Network, examples: Examples) -> None:
        self.weights = parameters_to_vector(network.parameters).detach()
        vector_to_parameters(self.weights, network.parameters)
        self._network, self._examples = network, examples
        self._gradient = torch.empty_like(self.weights)
        self._layers, self._gradients = self._views(self.weights), self._views(self._gradient)
        self._columns = [(matrix, bias[:, None]) for matrix, bias in self._layers]
        self._ones = cache(self.weights.new_ones)
        # Class numbers spare each batch its one-hot matrix.
        numbered = examples.classes > 2 and examples.soft is None
        self._classes = examples.plain_targets[None] if numbered else None

    @torch.inference_mode()
    def gradient(self, rows: Tensor) -> Tensor:
        """Valid until the next call."""
        self._backpropagate(rows, self._gradients, kept=0, scale=1.0)
        return self._gradient

    @torch.inference_mode()
    def descend(self, steps: Iterable[tuple[Tensor, float]], rate: float) -> None:
        """Each step is a batch's rows, and its factor for the rate."""
        for rows, factor in steps:
            self._backpropagate(rows, self._layers, kept=1, scale=-rate * factor)

    def _backpropagate(self, rows: Tensor, into: Layers, *, kept: int, scale: float) -> None:
        """Each example is a column, which makes the products of a small batch quicker."""
        values = [self._examples.inputs(rows).flatten(1).to(self.weights).T]
        *hidden, (matrix, bias) = self._columns
        for hidden_matrix, hidden_bias in hidden:
            values.append(torch.addmm(hidden_bias, hidden_matrix, values[-1]).relu_())
        error = self._output_error(torch.addmm(bias, matrix, values[-1]), rows)
        count = rows.numel()
        scale, ones = scale / count, self._ones(count)
        for depth in reversed(range(len(into))):
            layer_error = error
            if depth:  # before this layer's weights change
                error = self._layers[depth][0].T.mm(error).mul_(values[depth].sign())
            into[depth][0].addmm_(layer_error, values[depth].T, beta=kept, alpha=scale)
            into[depth][1].addmv_(layer_error, ones, beta=kept, alpha=scale)

    def _output_error(self, scores: Tensor, rows: Tensor) -> Tensor:
        """For each of the three losses, the prediction less the target."""
        examples = self._examples
        if examples.classes:
            scores = scores.sigmoid_() if examples.classes == 2 else scores.softmax(0)
        if self._classes is None:
            error = scores.sub_(examples.targets(rows).to(scores).T)
        else:
            classes = self._classes.index_select(1, rows).to(scores.device)
            error = scores.scatter_(0, classes, -1.0, reduce="add")
        return error if examples.weights is None else error.mul_(examples.weights[rows].to(error))

    def _views(self, vector: Tensor) -> Layers:
        parameters = self._network.parameters
        pieces = vector.split([parameter.numel() for parameter in parameters])
        views = [piece.view_as(like) for piece, like in zip(pieces, parameters, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))
