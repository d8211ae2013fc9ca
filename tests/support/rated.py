"""Sites of made-up rows whose evidence is gathered for real, and rounds of weighing them."""

from dataclasses import replace

import numpy as np
import torch

from fedloom.data.schema import Target
from fedloom.methods import weighting
from fedloom.methods.weighting import verdicts
from fedloom.methods.weighting.sketch import Sketch
from fedloom.models.torch import evidence
from fedloom.models.torch.building import Dense, zero_last_layer
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network


def rows(count, *, seed, classes=2, gap=1.0, width=20, mix=None):
    """Normal rows, each class moved by `gap` along a column of its own."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, count, p=mix)
    x = rng.normal(size=(count, width)) + gap * np.eye(classes, width)[y]
    return x.astype(np.float32), y


def federation(sites, count=400, *, seed=0, **keywords):
    return {f"s{k:02}": rows(count, seed=[seed, k], **keywords) for k in range(sites)}


def relabelled(sites, names, change):
    return {name: (x, change(y) if name in names else y) for name, (x, y) in sites.items()}


def network_of(module, classes):
    task = "classification" if classes else "regression"
    return Network(module, Target(task=task, classes=tuple(map(str, range(classes)))))


def linear(width, classes):
    module = Dense([width, classes if classes > 2 else 1])
    zero_last_layer(module)
    return network_of(module, classes)


def upload(network, data, classes, *, site, round=1, rate=2.0):
    """The update is one full-batch step."""
    examples = Examples.of(data[0], data[1].astype(np.float64), classes)
    loss = network.loss(examples, torch.arange(len(examples)))
    parts = torch.autograd.grad(loss, network.parameters)
    step = -rate * torch.cat([part.flatten() for part in parts]).numpy()
    found = evidence.gather(network, examples, seed=0, site=site, round=round)
    sketch = Sketch(len(step), 0).project(step)
    return weighting.SiteRound(len(examples), sketch, float(np.linalg.norm(step)), found)


def uploads(sites, classes=2):
    network = linear(next(iter(sites.values()))[0].shape[1], classes)
    return {site: upload(network, data, classes, site=site) for site, data in sites.items()}


def with_update(sent, update):
    return replace(sent, update=update, norm=float(np.linalg.norm(update)))


def weigh(sent, classes=2, *, rule="contribution", after=None, sites=None):
    memory = after.memory if after else {}
    outputs = classes if classes > 2 else 1
    return weighting.weigh(rule, sent, memory, sites=sites or sorted(sent), outputs=outputs)


def assess(result, classes=2, sites=None):
    names = [f"c{c}" for c in range(classes)]
    return verdicts.assess(result.memory, sites=sites or sorted(result.weights), classes=names)
