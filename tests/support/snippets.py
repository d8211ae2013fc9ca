"""Code blocks of the docs, so that tests run what readers copy."""

import re
import shlex

from tests.support.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def commands(page, program):
    """The arguments of each shell line that calls `program`."""
    lines = [shlex.split(line) for block in blocks(page, "sh") for line in block.splitlines()]
    return [line[1:] for line in lines if line[:1] == [program]]
