"""When the global model is solved for, by Newton's method, and what its steps pass on."""

from typing import Any

from numpy.typing import NDArray

from fedloom.exchange.history import model_letter
from fedloom.methods.newton import MAX_PARAMETERS, Newton
from fedloom.parties.party import Party


def method(party: Party) -> Newton | None:
    """None where sites train by steps of their own."""
    parameters = party.layout.length
    solved = party.federation.prefers_newton and parameters <= MAX_PARAMETERS
    solved &= party.index.target.shaped is None
    return Newton(parameters, party.classes) if solved else None


def directions(party: Party, newton: Newton, round: int) -> NDArray[Any]:
    """Those that came with the model of `round`."""
    letter, none = model_letter(party.box, round), newton.no_directions(party.layout.dtype)
    if not letter.has("directions"):
        return none
    return letter.vector("directions", none.dtype, none.size).reshape(none.shape)
