"""The model that has MLflow's alias when a training stops, which the new model must beat.

The coordinator sends its weights and scaling with the last turn. None of its code is run.
"""

import logging

from fedloom.errors import FedloomError, InputError
from fedloom.exchange.draft import Draft
from fedloom.models.card import GLOBAL
from fedloom.parties import start
from fedloom.parties.party import Party
from fedloom.tracking import registry

log = logging.getLogger("fedloom")


def attach(party: Party, draft: Draft) -> str | None:
    """Returns its hash. None if there is none, if it is round 0, or if it cannot be scored."""
    federation, settings = party.federation, party.federation.mlflow
    if not (settings.alias and federation.has_global_model):
        return None
    address = f"models:/{registry.model_name(settings, federation.name)}@{settings.alias}"
    try:
        holder = start.find(federation, address)
        if holder is None or holder.model.hash == party.index.start_hash:
            return None
        if holder.model.target.classes != party.index.target.classes:
            raise InputError("It has other classes.")
        if (
            len({t.shaped and t.shaped.meaning for t in (holder.model.target, party.index.target)})
            > 1
        ):
            raise InputError("It has other targets.")
        if holder.model.parts[GLOBAL].type == "custom":
            code = registry.parameters(holder.name, settings).get("model.factory")
            if code is None or code != party.job.get("model.factory"):
                raise InputError("It was trained with other code.")
    except FedloomError as error:
        log.warning("The model cannot be compared with %s. %s", address, error)
        return None
    draft.attach_message("holder-card", federation.members, holder.model)
    draft.attach_vector("holder", federation.members, holder.vectors[GLOBAL])
    return holder.model.hash
