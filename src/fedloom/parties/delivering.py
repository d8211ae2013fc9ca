"""The coordinator's end of blind routing: each sample's masked sum goes to its holders alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Contributor
from fedloom.methods import blinding, routing
from fedloom.names import payload_for
from fedloom.parties import blind
from fedloom.parties.party import Party


def deliver(
    party: Party,
    draft: Draft,
    sample_map: routing.SampleMap,
    uploads: Mapping[str, Letter[Any]],
    weights: Mapping[str, float],
    to: Sequence[str],
) -> dict[str, Contributor]:
    outputs, number = party.index.target.outputs, {site: n for n, site in enumerate(party.sites)}
    contributors = {
        site: Contributor(weight=blinding.integer_weight(weights[site]), nonce=letter.message.nonce)
        for site, letter in uploads.items()
    }

    def contributions() -> Iterator[routing.Contribution]:
        for site, letter in uploads.items():
            rows = len(sample_map.positions[number[site]])
            words, sent = blind.sent_gradients(letter, rows, outputs)
            yield routing.Contribution(number[site], contributors[site].weight, words, sent)

    sums, senders = routing.blind_sums(sample_map, contributions(), outputs)
    for site in to:
        held = sample_map.positions[number[site]]
        draft.attach_vector(payload_for(site, "sums"), [site], sums.take(held, axis=0))
        draft.attach_vector(payload_for(site, "senders"), [site], senders.take(held, axis=0))
    return contributors
