"""Effects in a vertical model with hidden labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.data.rows import Floats
from fedloom.data.schema import Features
from fedloom.models.joint import lead, loading
from fedloom.models.reasons import effects
from fedloom.models.reasons.typical import Paired


def of_lead(vector: NDArray[Any], features: Features) -> effects.Effects:
    """For rows that the label holder scores alone."""
    part = lead.part_of(vector)

    def of_rows(paired: Paired) -> Floats:
        inputs = effects.inputs_of(paired).astype(np.float32)
        cases = lead.Cases(
            inputs, loading.values(inputs, features), {}, np.zeros(len(inputs), bool)
        )
        outputs = np.eye(len(part.baseline))[:, None].repeat(len(inputs), axis=1)
        return np.stack([part.by_column(cases, features, along) for along in outputs], axis=2)

    return of_rows


def of_partner(
    site: str, vector: NDArray[Any], features: Features, leads: NDArray[Any]
) -> effects.Effects | None:
    """Through the linear part of the label holder's, `leads`. None if that does not use it."""
    if (mixing := lead.part_of(leads).mix.of_scores.get(site)) is None:
        return None
    weights = loading.of_vector("partner", vector) @ mixing
    layer = np.concatenate([weights[:-1].T.ravel(), weights[-1]])
    return effects.of("linear", (), features, layer, weights.shape[1])
