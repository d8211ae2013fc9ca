"""The keys of `model: trees` with their defaults, checked against the columns and classes."""

from collections.abc import Sequence

import numpy as np

from fedloom.config.learning import Model
from fedloom.data import spelling
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.models.trees.bins import Ints
from fedloom.models.trees.growing import Rules
from fedloom.names import listed


def rules(spec: Model, features: Features, target: Target, seed: int) -> Rules:
    # The more classes, the smaller each one's hessians.
    usual_l2 = {0: 5.0, 2: 10.0}.get(len(target.classes)) or 10 / len(target.classes)
    return Rules(
        regression=not target.classes,
        max_depth=spec.max_depth or 12,
        learning_rate=spec.learning_rate or 0.1,
        lambda_l2=usual_l2 if spec.lambda_l2 is None else spec.lambda_l2,
        min_data_in_leaf=spec.min_data_in_leaf or 5,
        monotone=_signs(spec, features, target),
        seed=seed,
    )


def class_weights(spec: Model, target: Target, class_rows: Sequence[int]) -> tuple[float, ...]:
    """Empty if all count alike. The mean row counts 1, so that `lambda_l2` keeps its meaning."""
    if not spec.class_weight:
        return ()
    rows = np.maximum(class_rows, 1)
    weights = 1 / rows
    if isinstance(spec.class_weight, dict):
        find = spelling.finder({name: place for place, name in enumerate(target.classes)})
        weights = np.ones(len(rows))
        for name, weight in spec.class_weight.items():
            if (place := find(name)) is None:
                raise InputError(
                    f"model.class_weight names '{name}', but the classes are "
                    f"{listed(target.classes[:20])}."
                )
            weights[place] = weight
    return tuple((weights * rows.sum() / (weights * rows).sum()).tolist())


def _signs(spec: Model, features: Features, target: Target) -> Ints:
    places = {spelling.key(column.name): place for place, column in enumerate(features.columns)}
    signs = np.zeros(len(places), np.intp)
    for name, sign in (spec.monotone_constraints or {}).items():
        place = places.get(spelling.key(name))
        if place is None or (sign and features.columns[place].kind == "category"):
            raise InputError(
                f"model.monotone_constraints names '{name}', which is not among the model's "
                "columns of numbers or dates."
            )
        signs[place] = sign
    if signs.any() and target.outputs > 1:
        raise InputError(
            "model.monotone_constraints needs regression or two classes, and the label has "
            f"{target.outputs}: it does not say whose probability is to rise."
        )
    return signs
