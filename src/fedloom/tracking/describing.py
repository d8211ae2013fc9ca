"""The descriptions of runs and versions. The UI folds one after its first few lines."""

import re

from fedloom.summary import Summary
from fedloom.tracking.report import words

DESCRIPTION, FAILURE = "mlflow.note.content", "fedloom.failure"
_MAX_REASON, _MAX_TAG = 4000, 7000  # characters


def result(summary: Summary) -> str:
    first = [*words.concerns(summary), *words.caveats(summary)]
    rest = [paragraph for paragraph in words.opening(summary) if paragraph not in first]
    return _as_text("\n\n".join([*filter(None, [" ".join(first)]), *rest]))


def failure(status: str, reason: str, rounds: int | None = None) -> dict[str, str]:
    """The tags of a run that has ended without a result, after so many rounds."""
    when = "" if rounds is None else f" after round {rounds}" if rounds else " before round 1 ended"
    what = "was stopped" if status == "KILLED" else "failed"
    reason = reason[:_MAX_REASON]
    return {FAILURE: reason, DESCRIPTION: _as_text(f"The training {what}{when}. {reason}")}


def _as_text(text: str) -> str:
    """The UI renders Markdown, and names are to stay text."""
    escaped = re.sub(r"[^\w\n ,.;:%'()-]|_", lambda found: f"&#{ord(found[0])};", text)
    return escaped[:_MAX_TAG]
