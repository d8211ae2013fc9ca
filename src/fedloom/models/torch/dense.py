"""Backpropagation through linear layers and ReLU, without autograd.

On small batches autograd's bookkeeping costs as much as the arithmetic. Here all weights lie in
one vector, so an optimizer's step is a few calls, and plain SGD adds each layer's gradient to its
weights within the matrix product. Every call that a batch makes counts: each takes microseconds.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fedloom.config.learning import Recipe
from fedloom.models.torch import chains, optimizers, products
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.models.torch.optimizers import Steps

Layers = list[tuple[Tensor, Tensor]]


class _Room(NamedTuple):
    """By layer, for one size of batch. With examples as columns, small products are quicker."""

    outputs: list[Tensor]
    as_rows: list[Tensor]  # views of the outputs
    errors: list[Tensor]
    ones: Tensor


def _room(layers: Layers, count: int) -> _Room:
    outputs = [bias.new_empty(len(bias), count) for _, bias in layers]
    errors = [torch.empty_like(output) for output in outputs[:-1]]
    return _Room(outputs, [output.T for output in outputs], errors, outputs[0].new_ones(count))


def suits(network: Network, examples: Examples, recipe: Recipe) -> bool:
    if network.own_loss is not None or network.shaped or recipe.optimizer != "sgd":
        return False
    if type(network.module) is Dense:
        return True
    inputs = examples.inputs(torch.arange(2)) if isinstance(examples.source, Tensor) else None
    return (
        inputs is not None
        and len(network.parameters[-1]) == network.outputs
        and chains.is_dense(network.module, inputs.to(network.device))
    )


def fit(
    network: Network, examples: Examples, recipe: Recipe, steps: Steps, drift: NDArray[Any] | None
) -> None:
    backward = _Backward(network, examples)
    if recipe.is_plain and drift is None:
        backward.descend(steps, recipe.sgd_rate)
        return
    optimizer = optimizers.build([backward.weights], network.module, recipe, folder="")
    optimizers.descend(optimizer, lambda rows: [backward.gradient(rows)], recipe, steps, drift)


class _Backward:
    """Gradients of `Network.loss`. From here on, its parameters are views of `weights`."""

    def __init__(self, network: Network, examples: Examples) -> None:
        self.weights = parameters_to_vector(network.parameters).detach()
        vector_to_parameters(self.weights, network.parameters)
        self._network, self._examples = network, examples
        self._gradient = torch.empty_like(self.weights)
        self._layers, self._gradients = self._views(self.weights), self._views(self._gradient)
        self._forward = [(matrix, bias[:, None]) for matrix, bias in self._layers]
        self._backward = [matrix.T for matrix, _ in self._layers]
        self._products = [products.for_layer(matrix) for matrix, _ in self._layers]
        self._room = cache(partial(_room, self._layers))
        # Class numbers spare each batch its one-hot matrix.
        numbered = examples.classes > 2 and examples.soft is None
        self._classes = examples.plain_targets[None] if numbered else None

    @torch.inference_mode()
    def gradient(self, rows: Tensor) -> Tensor:
        """Valid until the next call."""
        self._backpropagate(rows, self._gradients, kept=0, scale=1.0)
        return self._gradient

    @torch.inference_mode()
    def descend(self, steps: Steps, rate: float) -> None:
        for rows, factor in steps:
            self._backpropagate(rows, self._layers, kept=1, scale=-rate * factor)

    def _backpropagate(self, rows: Tensor, into: Layers, *, kept: int, scale: float) -> None:
        count = rows.numel()
        outputs, as_rows, errors, ones = self._room(count)
        inputs = self._examples.inputs(rows).flatten(1).to(self.weights)
        values = inputs.T
        for (matrix, bias), output, add in zip(self._forward, outputs, self._products, strict=True):
            values = add(output.copy_(bias), matrix, values, beta=1, alpha=1)
            if output is not outputs[-1]:
                values.relu_()
        error = self._output_error(values, rows)
        step = {"beta": kept, "alpha": scale / count}
        for depth in reversed(range(len(into))):
            add = self._products[depth]
            if depth:  # before this layer's weights change
                torch.mm(self._backward[depth], error, out=errors[depth - 1])
            add(into[depth][0], error, as_rows[depth - 1] if depth else inputs, **step)
            into[depth][1].addmv_(error, ones, **step)
            if depth:
                error = errors[depth - 1].mul_(outputs[depth - 1].sign_())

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
