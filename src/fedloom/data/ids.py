"""The one rule for IDs: text, compared exactly but for outer spaces and a whole number's `.0`."""

import re
import unicodedata

from fedloom.data.rows import Request
from fedloom.errors import InputError

# Only an ID that matches this can be changed by `canonical`.
IRREGULAR = r"[^!-~]|\.0$"
# What a spreadsheet leaves of a long number.
ROUNDED = r"^[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+$"
ROUNDED_REASON = (
    "the ID was stored as a floating-point number, which loses digits. Export the IDs as text."
)


def canonical(written: str) -> str:
    text = unicodedata.normalize("NFC", written.strip())
    return text[:-2] if re.fullmatch(r"-?[0-9]+\.0", text) else text


def repeated(request: Request, repeats: int, example: str) -> InputError:
    return InputError(
        f"{request.owner} repeats an ID in {repeats:,} of its rows. Each ID may have one row.",
        f"One of them is {example!r}.",
    )
