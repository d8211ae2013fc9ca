"""The secure sum of set-up: sites register names, `align` lists them, and `mask` sends numbers."""

from collections.abc import Iterator, Mapping

import numpy as np

from fedloom.config.blocks import OPT_OUT
from fedloom.data.schema import FeatureProfile, TargetProfile, comparison, sums
from fedloom.data.schema.sums import Sums
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Alignment, Masked, Registration, SiteCounts, Totals
from fedloom.methods.weighting.evidence import Arrays
from fedloom.models.trees.bins import SURVEY_LENGTH
from fedloom.modes.agreeing import agree, holdings
from fedloom.modes.families import choosing
from fedloom.modes.summing import pairs
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.parties.start import Agreed
from fedloom.privacy import masks
from fedloom.protocol import Step

Keys = list[tuple[str, str]]

_COUNT_BYTES, _POWER_BYTES = 8, 256  # the fourth power of any cell fits, in fixed point


def send_statistics(
    party: Party, draft: Draft, message: Registration, surveys: Arrays
) -> Registration:
    if surveys:
        draft.attach_arrays("surveys", [party.name], surveys)
    pairs.greet(party, draft, message.holding.training_rows)
    draft.attach_message("statistics", [party.name], message)
    names = {"features": sums.names_of_features(message.features)} if message.features else {}
    target = message.target and sums.names_of_target(message.target)
    return message.model_copy(update={**names, "target": target})


def align(party: Party, draft: Draft, letters: Mapping[str, Letter[Registration]]) -> Alignment:
    registrations = {site: letter.message for site, letter in letters.items()}
    features = [given.features for given in registrations.values() if given.features]
    targets = [given.target for given in registrations.values() if given.target]
    statistics = sums.statistics_of(features, targets)
    numeric = [key for key, names in statistics.items() if key and any(map(sums.is_power, names))]
    surveyed = choosing.are_surveyed(party.federation, registrations.values())
    return Alignment(statistics=statistics, surveyed=tuple(numeric) if surveyed else ())


def mask(party: Party, draft: Draft) -> Masked:
    letter, own = party.from_coordinator(Step.ALIGN, 0, Alignment), _own(party)
    values = sums.of_site(own.features, own.target)
    masker = pairs.masker(party, letter.digest)
    masked = b"".join(
        masker.mask_exactly([values[key] for key in keys], width, "statistics", width)
        for keys, width in _by_width(letter.message)
    )
    draft.attach_vector("statistics", [COORDINATOR], np.frombuffer(masked, np.uint8))
    if keys := letter.message.surveyed:
        sealed = party.box.payloads(Address(party.name, Step.REGISTER))
        held = sealed.arrays("surveys") if sealed.has("surveys") else {}
        words = np.concatenate([held.get(key, np.zeros(SURVEY_LENGTH, np.uint32)) for key in keys])
        draft.attach_vector("surveys", [COORDINATOR], masker.mask(words, "surveys"))
    return Masked(call=letter.digest)


def surveys(party: Party) -> Arrays:
    keys = party.from_coordinator(Step.ALIGN, 0, Alignment).message.surveyed
    total = np.zeros(len(keys) * SURVEY_LENGTH, np.uint32)
    for site in party.sites if keys else ():
        total += party.box.read(Address(site, Step.MASK), Masked).vector(
            "surveys", np.uint32, len(total)
        )
    return dict(zip(keys, total.reshape(-1, SURVEY_LENGTH), strict=True))


def agreed(
    party: Party, draft: Draft, registrations: Mapping[str, Registration]
) -> tuple[Agreed, dict[str, SiteCounts]]:
    return agree(party.federation, registrations, statistics(party, draft)), holdings(registrations)


def statistics(party: Party, draft: Draft) -> Sums:
    """Also passes the total on, for each site to compare itself with."""
    if not party.has_done(Step.ALIGN):
        raise InputError(
            "Secure aggregation needs the steps share_key, align and mask, and this pipeline has "
            f"not run them. Compile it anew or add them, or else add the line {OPT_OUT}."
        )
    letter = party.from_coordinator(Step.ALIGN, 0, Alignment)
    groups = list(_by_width(letter.message))
    ends = np.cumsum([len(keys) * width for keys, width in groups])
    numbers = [0] * len(groups)
    for site in party.sites:
        masked = party.box.read(Address(site, Step.MASK), Masked)
        parts = np.split(masked.vector("statistics", np.uint8, int(ends[-1])), ends[:-1])
        numbers = [n + int.from_bytes(p, "little") for n, p in zip(numbers, parts, strict=True)]
    total = Sums()
    for number, (keys, width) in zip(numbers, groups, strict=True):
        total.update(dict(zip(keys, masks.digits(number, len(keys), width), strict=True)))
    if total[sums.SITES] != len(party.sites):
        raise VerificationError("The sites' masked statistics do not add up. Start anew.")
    values = tuple((*key, hex(value)) for key, value in total.items() if value)
    draft.attach_message("totals", party.sites, Totals(values=values))
    return total


def own_notes(party: Party) -> tuple[str, ...]:
    """How this site's columns stand beside the others', which only the site can tell."""
    own, totals = _own(party), party.index_letter.attached("totals", Totals).values
    total = Sums({(column, name): int(value, 16) for column, name, value in totals})
    features, target = own.features or FeatureProfile(), own.target or TargetProfile()
    if party.index.start_from:
        columns = comparison.columns_beside_model(party.name, features, party.features)
    else:
        columns = comparison.columns_beside_total(party.name, features, party.features, total)
    label = party.federation.label or "y"
    return (*comparison.label_beside_total(party.name, label, target, total), *columns)


def _own(party: Party) -> Registration:
    return party.box.payloads(Address(party.name, Step.REGISTER)).attached(
        "statistics", Registration
    )


def _by_width(alignment: Alignment) -> Iterator[tuple[Keys, int]]:
    keys = [(column, name) for column, names in alignment.statistics.items() for name in names]
    yield [key for key in keys if not sums.is_power(key[1])], _COUNT_BYTES
    yield [key for key in keys if sums.is_power(key[1])], _POWER_BYTES
