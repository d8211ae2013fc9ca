"""All that may leave a site. Each of its commits is held to this list, which `check` prints.

A part is a field of a message, as in `Upload.size`, or a payload, as in `Upload/update`. A field
that is listed covers those within it. What a site seals to itself alone does not leave it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from fedloom.config.federation import Federation
from fedloom.errors import FedloomError
from fedloom.names import COORDINATOR


class Kind(StrEnum):
    """Its text heads the releases in what `check` prints."""

    PLAIN = "The coordinator reads, of each site"
    PUBLIC = "The coordinator reads what counts as public"
    NOISED = "It reads, of each site and with noise"
    NOISED_SUM = "It reads, with noise"
    TURNED = "It reads only lengths and angles, under a rotation that the sites draw"
    SUMMED = "It reads only the sum over the sites"
    BLIND = "It adds up and passes on, but cannot read"
    AMONG_SITES = "Other sites read, and not the coordinator"


@dataclass(frozen=True)
class Release:
    kind: Kind
    what: str
    parts: str  # with spaces between
    when: Callable[[Federation], object] = lambda federation: True


def _secure(federation: Federation) -> bool:
    return federation.sums_securely


def _not_secure(federation: Federation) -> bool:
    return not federation.sums_securely


def _plain_global(federation: Federation) -> bool:
    return federation.has_global_model and not federation.sums_securely


def _vertical(federation: Federation) -> bool:
    return not federation.has_global_model


def _with_ids(federation: Federation) -> bool:
    return federation.uses_ids


def _each(prefixes: str, fields: str) -> str:
    return " ".join(f"{prefix}.{field}" for prefix in prefixes.split() for field in fields.split())


_TALLIES = "Upload.held_out Evaluation.held_out Evaluation.alone"
_SLICES = "held-out figures by group or by size of prediction, each of 10 rows or more"
RELEASES = (
    Release(Kind.PLAIN, "its row counts", "Registration.holding Upload.size Matched Collected"),
    Release(
        Kind.PLAIN,
        "notes on its data and reasons for its failures, with no cell value",
        "Registration.notes Upload.notes Failure Evaluation.rounds",
    ),
    Release(
        Kind.PLAIN,
        "the names of its columns and classes, and of categories and stand-ins for missing "
        "that 10 of its rows share",
        _each("Registration.features", "layout shape missing")
        + f" {_each('Registration.features.columns', 'name kind sentinels categories')}"
        + f" {_each('Registration.target', 'counts textual cased')}",
        _secure,
    ),
    Release(
        Kind.PLAIN,
        "its held-out figures, such as loss and accuracy, and its loss beside other models'",
        f"{_each(_TALLIES, 'rows weight sums figures')} Evaluation.leads",
    ),
    Release(Kind.PLAIN, "a fingerprint that changes with its data", "Registration.fingerprint"),
    Release(
        Kind.PLAIN,
        "for report_by, the values or ranges that 10 of its rows share, and how many are held out",
        "Registration.groups",
        lambda federation: federation.report_by,
    ),
    Release(
        Kind.PLAIN,
        "for targets with a shape, that shape and the highest class in them",
        "Registration.target.shaped",
        _secure,
    ),
    Release(
        Kind.PLAIN,
        "the held-out figures of its tuned copy",
        "Evaluation.personal",
        lambda federation: federation.personalise,
    ),
    Release(Kind.PLAIN, "the length of its update", "Upload.norm Upload.peak", _secure),
    Release(Kind.PLAIN, "its class counts", "Registration.target", _not_secure),
    Release(Kind.PLAIN, "histograms of its held-out scores", _TALLIES, _not_secure),
    Release(Kind.PLAIN, "its column names and statistics", "Registration.features", _plain_global),
    Release(
        Kind.PLAIN,
        "its update, gradient and class means",
        "Upload/update Upload/evidence",
        _plain_global,
    ),
    Release(
        Kind.PLAIN,
        "a pseudonym for each ID, and how often its labels differ from other holders'",
        "Registration/ids Matched/ids Upload/sent Upload.disagreement",
        _with_ids,
    ),
    Release(
        Kind.PLAIN,
        "what its columns add to the joint model, and the names of those left out",
        _each("Upload Evaluation", "without partners")
        + " Upload.gain Upload.length Registration.column_notes Registration.giveaways",
        _vertical,
    ),
    Release(
        Kind.PLAIN,
        "its model and column statistics",
        "Registration.model Upload/model Upload/columns Answer/model",
        lambda federation: federation.share_models,
    ),
    Release(
        Kind.TURNED,
        "sketches of its update and gradient, and the means and rough sizes of its classes of "
        "10 rows or more",
        "Upload/turned",
        _secure,
    ),
    Release(
        Kind.SUMMED,
        "updates and buffers, column statistics, class counts and histograms of held-out scores",
        "Masked Masked/update Masked/rest Masked/statistics Evaluation.masked",
        _secure,
    ),
    Release(Kind.SUMMED, _SLICES, "Evaluation.slices", _secure),
    Release(Kind.PLAIN, _SLICES, "Evaluation.slices", _not_secure),
    Release(
        Kind.SUMMED,
        "histograms of each column and, for trees, of its rows' gradients in each leaf",
        "Masked/surveys",
        lambda federation: federation.surveys_columns and federation.sums_securely,
    ),
    Release(
        Kind.PLAIN,
        "histograms of each column and, for trees, of its rows' gradients in each leaf",
        "Registration/surveys",
        lambda federation: federation.surveys_columns and not federation.sums_securely,
    ),
    Release(
        Kind.BLIND,
        "a gradient for each ID",
        "Upload/gradients Upload.nonce",
        _with_ids,
    ),
    Release(
        Kind.BLIND,
        "the rows of a site without labels, and the label holder's residuals",
        "Upload/basis Upload/question",
        lambda federation: federation.hides_labels and not federation.coordinator.site,
    ),
    Release(
        Kind.AMONG_SITES,
        "the encrypted rows of a site without labels, and its noisy sums from them",
        "Upload/encrypted Upload/products",
        lambda federation: federation.hides_labels and federation.coordinator.site,
    ),
    Release(
        Kind.AMONG_SITES,
        "from a site without labels to a label holder, 4 scores for each shared ID and output",
        "Answer/scores Upload/pairing",
        lambda federation: federation.hides_labels,
    ),
    Release(
        Kind.AMONG_SITES,
        "its IDs, under a key that only it has",
        "Registration/points",
        lambda federation: federation.matches_privately,
    ),
    Release(
        Kind.AMONG_SITES,
        "in a joint scoring, the size of each batch, and its scores for the IDs that are asked for",
        "Query Query/points Offer Offer/table Reply Reply/points",
        _vertical,
    ),
    Release(
        Kind.AMONG_SITES,
        "keys for masks, rotations and pseudonyms",
        "GroupKey Registration/pair Registration/rows",
        lambda federation: federation.uses_ids or federation.sums_securely,
    ),
)


# Under `privacy.epsilon`, these and no others. modes/private/spending.py adds all the noise.
PRIVATE_RELEASES = (
    Release(
        Kind.PUBLIC,
        "the names of each site's columns, the form of its rows, and that a step has failed",
        f"Registration.names {_each('Registration.features', 'layout shape missing')} "
        "Failure Masked.call Evaluation.rounds",
    ),
    Release(
        Kind.PUBLIC,
        "a pseudonym for each ID, and so how many rows each site has and shares",
        "Registration/ids Matched Matched/ids",
        _with_ids,
    ),
    Release(Kind.AMONG_SITES, "its IDs, under a key of its own", "Registration/points", _with_ids),
    Release(Kind.NOISED, "its row count", "Registration.holding Masked.holding Upload.size"),
    Release(Kind.NOISED, "how well the model orders its rows", "Upload.pairs"),
    Release(Kind.NOISED, "its held-out figures", "Upload.noised Evaluation.noised"),
    Release(Kind.NOISED_SUM, "histograms of columns, and updates", "Masked/surveys Masked/update"),
    Release(
        Kind.AMONG_SITES,
        "keys for masks and pseudonyms",
        "GroupKey Registration/pair Registration/rows",
    ),
)


class Gate:
    def __init__(self, federation: Federation, site: str) -> None:
        self._site = site
        self._kinds = {part: r.kind for r in releases(federation) for part in r.parts.split()}

    def __call__(
        self, message: BaseModel, to: Collection[str], payloads: Mapping[str, Collection[str]]
    ) -> None:
        """Raises unless all of a commit is listed, for the readers that it has."""
        name = type(message).__name__
        parts = dict.fromkeys(self._fields(name, message), to)
        # The payloads that are each for one site go by their common name.
        for payload, readers in payloads.items():
            part = f"{name}/{payload.partition('-')[0]}"
            parts[part] = {*readers, *parts.get(part, ())}
        for part, readers in parts.items():
            others, kind = set(readers) - {self._site}, self._kinds.get(part)
            among_sites = kind is Kind.AMONG_SITES and COORDINATOR not in others
            to_coordinator = kind not in (None, Kind.AMONG_SITES) and others == {COORDINATOR}
            if others and not (among_sites or to_coordinator):
                raise FedloomError(f"{part} may not leave the site: privacy/gate.py lacks it.")

    def _fields(self, path: str, value: Any) -> Iterator[str]:
        """Those that hold anything, down to where the list names them."""
        if path in self._kinds:
            yield path
        elif isinstance(value, BaseModel):
            for name, field in type(value).model_fields.items():
                held = getattr(value, name)
                if held is not None and held != field.get_default(call_default_factory=True):
                    yield from self._fields(f"{path}.{name}", held)
        elif isinstance(value, tuple):
            for item in value:
                yield from self._fields(path, item)
        else:
            yield path


def releases(federation: Federation) -> list[Release]:
    listed = PRIVATE_RELEASES if federation.is_private else RELEASES
    return [release for release in listed if release.when(federation)]


def described(federation: Federation) -> Iterator[str]:
    for kind in Kind:
        if whats := [release.what for release in releases(federation) if release.kind is kind]:
            yield f"{kind}: {'; '.join(whats)}."
