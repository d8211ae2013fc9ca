"""What `check` says of `privacy.epsilon`: how it will be shared, and whether it is enough."""

from collections.abc import Iterator, Mapping

from fedloom.config.federation import Federation
from fedloom.data.schema import FeatureProfile
from fedloom.exchange.messages import Registration
from fedloom.modes.private import agreeing
from fedloom.parties import ledger
from fedloom.privacy.budget import Budget, Purpose

# Rows times mu. With fewer, noise costs a model of a usual table more than about two points.
_ENOUGH = 1000


def describe(
    federation: Federation, registrations: Mapping[str, Registration], people: int | None
) -> Iterator[str]:
    """Raises as set-up would. `people` is the number of different IDs, in hybrid mode."""
    if not registrations:
        return
    given = {
        site: agreeing.public(own.features or FeatureProfile(), own.holding)
        for site, own in registrations.items()
    }
    sampled = agreeing.is_sampled(federation, next(iter(given.values())).features)
    for site in given:
        earlier = ledger.readable(federation, site).values()
        ledger.require_room(federation, site, earlier, ledger.charge_for(federation, "", sampled))
        yield from ledger.described(site, earlier)
    are_all_here = len(given) == len(federation.sites)
    rows = people or sum(own.holding.rows for own in given.values())
    rows = int(rows * (1 - federation.validation))
    alignment = agreeing.aligned(federation, given, rows if are_all_here else None)
    budget = Budget.of(federation, len(alignment.statistics), len(alignment.surveyed))
    titles = {
        Purpose.ROWS: "row counts",
        Purpose.COLUMNS: f"finding what {budget.surveyed:,} column(s) hold",
        Purpose.RATINGS: "rating the sites",
        Purpose.UPDATES: f"{budget.rounds} rounds of {'DP-SGD' if sampled else 'noisy sums'}",
    }
    shares = [f"{budget.shares[p]:.0%} to {what}" for p, what in titles.items() if budget.shares[p]]
    yield (
        f"Of epsilon {budget.epsilon:g}, with delta {budget.delta:g}, go {', '.join(shares)}. "
        "Held-out rows are in none of these but the counts, and spend the rest on the figures."
    )
    # Each site adds the whole noise to its own steps.
    enough = round(_ENOUGH / budget.mu * (len(federation.sites) ** 0.5 if sampled else 1), -2)
    if not are_all_here:
        needed = max(enough, budget.rows_to_find_columns)
        yield f"For this epsilon, all sites together should have {needed:,.0f} training rows."
    elif rows < enough:
        yield (
            f"The sites are small for this epsilon: they have {rows:,} training rows, and with "
            f"under {enough:,.0f}, noise may cost the model several points."
        )
    else:
        yield f"The sites' {rows:,} training rows are enough for this epsilon."
