"""What the coordinator makes of the sites' registrations, for `index` and for `check`."""

from collections.abc import Mapping

from fedloom import modes
from fedloom.config.federation import Federation
from fedloom.data.schema import Target, TargetProfile, agreement, shapes, sums
from fedloom.data.schema.sums import Sums
from fedloom.errors import InputError
from fedloom.exchange.messages import Registration, SiteCounts
from fedloom.models.trees import settings
from fedloom.modes import deciding
from fedloom.modes.families import choosing
from fedloom.parties import roles, start
from fedloom.parties.registration import check_row_count


def holdings(registrations: Mapping[str, Registration]) -> dict[str, SiteCounts]:
    return {site: given.holding for site, given in registrations.items()}


def agree(
    federation: Federation, registrations: Mapping[str, Registration], total: Sums | None = None
) -> start.Agreed:
    """`total` is the secure sum of the numbers that the registrations then lack."""
    for site, given in registrations.items():
        check_row_count(federation, site, given.holding)
    labels = {site: given.target for site, given in registrations.items() if given.target}
    if not labels:
        raise InputError(f"No site has the label '{federation.label}'.")
    partners = roles.of(federation, {s: x.holding for s, x in registrations.items()}).partners
    target, notes = _target(federation, labels, total)
    if federation.training.local:
        notes.append(
            "Under training.local each site has a model of its own. There is no shared one to "
            "register, or to score on a test set."
        )
    notes += [
        f"Site '{site}' has no label '{federation.label}', and takes part without learning it."
        for site in partners
    ]
    address = federation.start_from
    earlier = start.find(federation, address) if address else None
    if earlier is not None:
        target = earlier.model.target
        agreement.require_classes(target, labels)
        shapes.require_start(target, labels, federation.label_names)
    elif address:
        notes.append(f"{address} does not exist yet, so training started cold.")
    if earlier is None and federation.sums_securely and federation.model.type != "custom":
        target, left_out = agreement.without_rare_classes(target, labels, total)
        notes += left_out
    features, giveaways, more = modes.assembly(federation).columns(
        registrations, target, earlier, total
    )
    family = choosing.family(federation, registrations.values(), target, earlier)
    counted = total or sums.added(map(sums.of_target, labels.values()))
    key = next(iter(labels.values())).key
    class_rows = [sums.rows_of(counted, sums.LABEL, key(name)) for name in target.classes]
    if family == "trees" and features is not None:  # so that `check` finds a name that does not fit
        settings.rules(federation.model, features, target, federation.seed)
        settings.class_weights(federation.model, target, class_rows)
    deciding.positive(federation, target)  # likewise
    return start.Agreed(features, target, class_rows, family, earlier, giveaways, (*notes, *more))


def _target(
    federation: Federation, labels: Mapping[str, TargetProfile], total: Sums | None
) -> tuple[Target, list[str]]:
    task, own_loss = federation.task, bool(federation.training.loss)
    if not any(profile.shaped for profile in labels.values()):
        return agreement.agree_target(
            labels, task, federation.label, list(federation.classes), total
        )
    if task == "custom" and not own_loss:
        raise InputError("task: custom needs training.loss.")
    if obstacle := federation.against_shaped_target:
        raise InputError(f"The sites' targets have a shape, but {obstacle} needs one label a row.")
    total = total or sums.added(map(sums.of_target, labels.values()))
    target, notes = shapes.agree(labels, total, task, federation.label_names, own_loss=own_loss)
    if task == "survival" and federation.validation:
        notes.append("Held-out concordance counts only pairs of rows within a site.")
    return target, notes
