"""Sums of gradients in which each row's is clipped, and depends on no other row.

Opacus finds all of a batch's at once. It knows only some layers, and can be silently wrong about
others, so it is tried on a few rows first. Where it fails, rows are taken one at a time.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from opacus import GradSampleModule
from opacus.grad_sample import compute_conv_grad_sample
from torch import Tensor, nn

from fedloom.errors import InputError
from fedloom.models.torch import scoring
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples, moved
from fedloom.models.torch.network import Network
from fedloom.models.torch.state import HomeState
from fedloom.names import listed

Gradients = list[Tensor]  # by parameter; each with a first axis for the rows, until they are summed

_VALUES, _MOST_ROWS = 2**22, 256  # of the gradients that are held at once


def _of_convolution(layer: nn.Conv2d, inputs: list[Tensor], errors: Tensor) -> object:
    """Opacus reads an image's memory as if its channels came first, and ours have them last."""
    return compute_conv_grad_sample(layer, [inputs[0].contiguous()], errors)


class _Sampled(GradSampleModule):  # type: ignore[misc]
    GRAD_SAMPLERS = GradSampleModule.GRAD_SAMPLERS | {nn.Conv2d: _of_convolution}


@contextmanager
def clipping(
    network: Network, examples: Examples, clip: float
) -> Iterator[Callable[[Tensor], Gradients]]:
    if type(network.module) is Dense and network.own_loss is None:
        yield partial(_of_dense, network, examples, clip)
        return
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # of hooks on first layers
        if len(examples):
            require_apart(network, examples)
        method, size = _one_row, 1
        if _suits_opacus(network, examples):
            stack.enter_context(_hooked(network))
            method, size = _all_rows, min(max(_VALUES // network.layout.trained, 16), _MOST_ROWS)
        _set_training(network)
        yield partial(_clipped_sum, network, partial(method, network, examples), size, clip)


def takes(network: Network, examples: Examples) -> bool:
    try:
        scoring.scores(network, examples)
    except InputError:
        return False
    return True


def require_apart(network: Network, examples: Examples) -> None:
    """Refuses a model in which one row could bear on another, or on anything but a gradient."""
    if any(parameter.is_complex() for parameter in network.parameters):
        raise InputError("privacy.epsilon does not cover a model with complex weights.")
    layers, before = dict(network.module.named_modules()), network.vector()
    with scoring.blaming("The model cannot take rows like these:"), torch.no_grad():
        network.module.eval()
        batches = torch.tensor([[0, 1, 1], [0, 2, 3]]) % len(examples)
        one, other = (_outputs(network, examples, rows) for rows in batches)
    mixing = [
        name or "its forward"
        for name in one
        if one[name].shape == other.get(name, one[name]).shape
        and not torch.allclose(one[name], other.get(name, one[name]), rtol=1e-3, atol=1e-4)
    ]
    if "its forward" in mixing:
        raise InputError(
            f"Under privacy.epsilon a row's output may depend on no other row, but in {mixing[0]} "
            "it does. Normalise each row by itself, as GroupNorm and LayerNorm do."
        )
    _set_training(network)
    with scoring.blaming("The model cannot be trained on these rows:"):
        home = HomeState(network)  # only now, since a first run may fill caches
        _one_row(network, examples, torch.tensor([len(examples) - 1]))
    moved = network.layout.split(network.vector() != before)
    changed = [name for name, differs in moved.items() if differs.any()]
    changed += [name for name, layer in layers.items() if getattr(layer, "max_norm", None)]
    changed += [".".join(filter(None, place)) for place in home.changed()]
    if changed:
        raise InputError(
            f"Under privacy.epsilon only noised gradients may change a model, but running it on a "
            f"row changes {listed(changed[:5])}."
        )


def _clipped_sum(
    network: Network, method: Callable[[Tensor], Gradients], size: int, clip: float, rows: Tensor
) -> Gradients:
    totals = [torch.zeros(p.shape, dtype=p.dtype, device=p.device) for p in network.parameters]
    for batch in rows.split(size) if len(rows) else ():
        flat = [gradient.reshape(len(batch), -1) for gradient in method(batch)]
        lengths = torch.stack([part.norm(dim=1).float() for part in flat]).norm(dim=0)
        if not (sound := lengths.isfinite()).all():  # or one row could spoil the whole sum
            flat, lengths = [part[sound] for part in flat], lengths[sound]
        factors = (clip / (lengths + 1e-6)).clamp(max=1)
        for total, part in zip(totals, flat, strict=True):
            total.view(-1).addmv_(part.T, factors.to(part))
    return totals


def _of_dense(network: Network, examples: Examples, clip: float, rows: Tensor) -> Gradients:
    """A row's gradient in a layer is its error times its input, and need never be formed."""
    seen = [
        moved(examples.inputs(rows), network.device, network.dtype).flatten(1).to(network.dtype)
    ]
    outputs = []
    for layer in network.module.get_submodule("layers").children():
        outputs.append(layer(seen[-1]))
        seen.append(outputs[-1].relu())
    errors = torch.autograd.grad(network.losses(outputs[-1], examples.targets(rows)).sum(), outputs)
    pairs = [(error, inputs.detach()) for error, inputs in zip(errors, seen, strict=False)]
    squares = [error.norm(dim=1) ** 2 * (inputs.norm(dim=1) ** 2 + 1) for error, inputs in pairs]
    lengths = torch.stack(squares).sum(dim=0).sqrt()
    if not (sound := lengths.isfinite()).all():
        pairs, lengths = [(error[sound], inputs[sound]) for error, inputs in pairs], lengths[sound]
    factors = (clip / (lengths + 1e-6)).clamp(max=1)
    return [x for error, inputs in pairs for x in ((error.T * factors) @ inputs, factors @ error)]


def _one_row(network: Network, examples: Examples, rows: Tensor) -> Gradients:
    """It goes in twice, since `squeeze()` would take its axis away."""
    found = network.gradients(network.loss(examples, rows.repeat(2)))
    pairs = zip(found, network.parameters, strict=True)
    return [(torch.zeros_like(p) if own is None else own.to_dense())[None] for own, p in pairs]


def _all_rows(network: Network, examples: Examples, rows: Tensor) -> Gradients:
    count, rows = len(rows), rows.repeat(2) if len(rows) == 1 else rows
    if network.own_loss is None:
        loss = network.loss(examples, rows) * len(rows)
    else:  # a user's loss may weigh the rows of a batch against each other
        raw, targets = network.raw(examples.inputs(rows)), examples.plain_targets[rows]
        twice = torch.arange(len(rows)).repeat(2, 1).T
        loss = torch.stack([network.own_loss_of(raw[row], targets[row]) for row in twice]).sum()
    # Opacus needs only each layer's errors. Asking for its smallest tensor spares the summed rest.
    owned = (list(layer.parameters(recurse=False)) for layer in network.module.modules())
    trained = ([tensor for tensor in own if tensor.requires_grad] for own in owned)
    torch.autograd.grad(loss, [min(x, key=Tensor.numel) for x in trained if x], allow_unused=True)
    found = []
    for parameter in network.parameters:
        own, parameter.grad_sample = parameter.grad_sample, None  # type: ignore[attr-defined]
        found.append(parameter.new_zeros(count, *parameter.shape) if own is None else own[:count])
    return found


def _suits_opacus(network: Network, examples: Examples) -> bool:
    """Whether it gives a row's own gradient, whatever its neighbour in the batch."""
    if network.own_loss is not None and network.returns_several:
        return False
    # A failure can leave a layer broken. The copy shares the frozen weights, which may be large.
    shared = {id(tensor): tensor for tensor in network.tensors()[2].values()}

    def first(method: Callable[..., Gradients], rows: Tensor) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return torch.cat([part[0].flatten() for part in method(network, examples, rows)])

    def agree(one: Tensor, other: Tensor) -> bool:
        return bool((one - other).norm() <= 1e-3 * other.norm())

    try:
        network = copy.deepcopy(network, shared)
        _set_training(network, dropout=False)
        # Of the same rows, so that padding and with it dropout are the same in both.
        batches = torch.tensor([[0, 1, 2, 2], [0, 2, 1, 1]]) % len(examples)
        alone = first(_one_row, batches[0][:1])
        with _hooked(network):
            is_right = agree(first(_all_rows, batches[0]), alone)
            _set_training(network)
            return is_right and agree(*(first(_all_rows, rows) for rows in batches))
    except Exception:  # its ways to fail are many, and none is the user's fault
        return False


@contextmanager
def _hooked(network: Network) -> Iterator[None]:
    wrapped = _Sampled(network.module, loss_reduction="sum", strict=False)
    try:
        yield
    finally:
        wrapped.to_standard_module()
        for layer in network.module.modules():
            vars(layer).pop("activations", None)


def _set_training(network: Network, *, dropout: bool = True) -> None:
    """Layers with running statistics keep those that they were built with, and go by them."""
    module = network.module.train()
    for name in network.tensors()[1]:
        module.get_submodule(name.rpartition(".")[0]).training = False
    for layer in () if dropout else module.modules():  # Opacus sees only layers that train
        layer.training &= any(own.requires_grad for own in layer.parameters(recurse=False))


def _outputs(network: Network, examples: Examples, rows: Tensor) -> dict[str, Tensor]:
    """Of the batch's first row, by layer, in the order in which they answer."""
    seen: dict[str, Tensor] = {}

    def note(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        if name and isinstance(output, Tensor) and output.shape[:1] == rows.shape:
            seen.setdefault(f"layer '{name}' ({type(layer).__name__})", output[0].clone())

    with ExitStack() as hooks, torch.random.fork_rng(devices=[]):
        for name, layer in network.module.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        seen[""] = network.raw(examples.inputs(rows))[0]
    return seen
