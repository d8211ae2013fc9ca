"""A site's own account of the privacy that it has spent, over all trainings.

It lies apart from any training, so that neither a new one nor a rolled-back exchange resets it.
Its files are written once and never changed. They hold nothing about the site's rows.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from fedloom.config.federation import Federation
from fedloom.errors import BudgetError, ExchangeError
from fedloom.exchange import keyring
from fedloom.exchange.address import prefix
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen
from fedloom.names import party_title, segment, slug
from fedloom.parties.party import Party, exchange_address, remembered
from fedloom.privacy import accounting

_MAX_BYTES = 10_000


class Charge(Frozen):
    training: str
    epsilon: float
    delta: float
    share: float = 1.0  # of the square of mu; less if it stopped after the row counts
    sampled: bool = False  # by DP-SGD, which no mu describes

    @property
    def mu(self) -> float:
        return accounting.mu_for(self.epsilon, self.delta) * math.sqrt(self.share)


def charge_for(federation: Federation, training: str, sampled: bool) -> Charge:
    epsilon, delta = federation.privacy.epsilon or 0, federation.privacy.delta
    return Charge(training=training, epsilon=epsilon, delta=delta, sampled=sampled)


def total(charges: Iterable[Charge]) -> tuple[float, float]:
    """Epsilon and delta. Gaussian trainings compose exactly, and the others add up."""
    charges = list(charges)
    parts = [(charge.epsilon, charge.delta) for charge in charges if charge.sampled]
    if gaussian := [charge for charge in charges if not charge.sampled]:
        delta = min(charge.delta for charge in gaussian)
        parts.append((accounting.epsilon_of(math.hypot(*(c.mu for c in gaussian)), delta), delta))
    return sum(part[0] for part in parts), sum(part[1] for part in parts)


def charges(store: Store) -> dict[str, Charge]:
    """By training, the largest."""
    found: dict[str, Charge] = {}
    for name in store.names("charges"):  # each training's sort by their size
        if not name.startswith("."):
            try:
                content = bytes(store.get(f"charges/{name}", _MAX_BYTES) or b"")
                found[name.partition(".")[0]] = Charge.model_validate_json(content)
            except ValidationError:
                raise BudgetError(
                    f"The ledger's {store.address}/charges/{name} is damaged."
                ) from None
    return found


def address(federation: Federation, site: str, *, has_disk: bool) -> str:
    """Beside the keys or, for a pod, which has only a Secret, under its name in the exchange."""
    if given := federation.site(site).ledger:
        return federation.locate(given)
    if has_disk:
        return str(
            keyring.key_folder().absolute() / "ledgers" / segment(federation.name) / slug(site)
        )
    return f"{exchange_address(federation, 'fedloom.ledger')}/{prefix(site)}"


def readable(federation: Federation, site: str) -> dict[str, Charge]:
    """For whoever asks about a site, and cannot know how it runs."""
    found: dict[str, Charge] = {}
    for has_disk in (True, False)[: 2 if federation.exchange else 1]:
        with suppress(ExchangeError):
            found |= charges(Store(address(federation, site, has_disk=has_disk)))
    return found


def described(site: str, found: Collection[Charge]) -> Iterator[str]:
    if not found:
        return
    epsilon, delta = total(found)
    yield f"{party_title(site)} has spent epsilon {epsilon:.3g} in all, with delta {delta:.3g}:"
    for charge in sorted(found, key=lambda charge: charge.training):
        spent = charge.epsilon if charge.share == 1 else total([charge])[0]
        yield f"  {charge.training}: {spent:.3g}" + ", on row counts alone" * (charge.share < 1)


def require_epsilon(federation: Federation, site: str) -> None:
    caps = federation.site(site)
    if (caps.max_epsilon or caps.max_total_epsilon) and not federation.is_private:
        raise BudgetError(f"{party_title(site)} caps its epsilon, so it needs privacy.epsilon.")


def require_room(federation: Federation, site: str, others: Iterable[Charge], own: Charge) -> None:
    caps, title = federation.site(site), party_title(site)
    if caps.max_epsilon is not None and own.epsilon > caps.max_epsilon:
        raise BudgetError(
            f"{title} allows a training an epsilon of {caps.max_epsilon:g} (max_epsilon), but "
            f"privacy.epsilon is {own.epsilon:g}."
        )
    most, (reached, _) = caps.max_total_epsilon, total([*others, own])
    if most is not None and reached > most * (1 + 1e-9):
        raise BudgetError(
            f"{title} allows all its trainings an epsilon of {most:g} (max_total_epsilon), and "
            f"this one would take it to {reached:.3g}."
        )


@dataclass(frozen=True)
class SiteLedger:
    party: Party
    store: Store
    training: str  # a name that the coordinator cannot give to a second training

    def charge(self, whole: Charge, share: float = 1.0) -> None:
        """Raises unless the whole would fit. Written first, so that two at once see each other."""
        entry = whole if share == 1 else whole.model_copy(update={"share": share, "sampled": False})
        path = f"charges/{self.training}.{(share == 1) + entry.sampled}.json"
        is_new = not self.store.exists(path)
        self.store.create(path, entry.model_dump_json().encode())
        others = [x for name, x in charges(self.store).items() if name != self.training]
        try:
            require_room(self.party.federation, self.party.name, others, whole)
        except BudgetError:
            if is_new:
                self.store.delete(path)
            raise

    def claim(self, purpose: str, fingerprint: bytes, first: int = 0, allowed: int = 1) -> bool:
        """Whether a release is one of the `allowed`. A repeated one takes no new place."""
        folder = f"releases/{self.training}/{purpose}"
        places = range(first, allowed)
        return any(self.store.create(f"{folder}.{place}", fingerprint) for place in places)


@remembered
def of(party: Party) -> SiteLedger:
    store = Store(address(party.federation, party.name, has_disk=party.has_disk))
    return SiteLedger(party, store, party.box.secret("ledger")[:12].hex())
