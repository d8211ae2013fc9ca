"""Names of parties, and the form that they take in paths and metric keys."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

COORDINATOR = "coordinator"


def slug(name: str) -> str:
    """Lower-case ASCII. A name that had to change gains a hash, so that two never merge."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    words = re.findall(r"[a-z0-9]+", letters[:48])
    return "-".join([*words, hashlib.sha256(name.encode()).hexdigest()[:8]])


def segment(name: str) -> str:
    """For the folder of a federation or training: the name itself, if every store takes it."""
    return name if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name) else slug(name)


def party_title(name: str) -> str:
    """How a message about a party begins."""
    return "The coordinator" if name == COORDINATOR else f"Site '{name}'"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def payload_for(site: str, kind: str) -> str:
    """The name of a payload that is for one site alone."""
    return f"{kind}-{slug(site)}"


def listed_sites(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return f"{'site' if len(names) == 1 else 'sites'} {listed(names[:10])}{more}"


def at_sites(groups: Mapping[str, Sequence[str]]) -> str:
    """As in "numbers at site 'a'; words at sites 'b', 'c'"."""
    return "; ".join([f"{what} at {listed_sites(sites)}" for what, sites in groups.items()][:10])
