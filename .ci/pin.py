"""Prints constraints.txt: the installed version of all that pyproject.toml needs."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
unread = [Requirement(line) for group in groups for line in group]
seen = set()
while unread:
    requirement = unread.pop()
    name = canonicalize_name(requirement.name)
    for extra in {"", *requirement.extras}:
        if (name, extra) not in seen:
            seen.add((name, extra))
            needs = map(Requirement, distribution(name).requires or ())
            unread += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]

print("# What make, CI and the image install. Written by `make constraints`.")
for name in sorted({name for name, _ in seen}):
    print(f"{name}=={Version(distribution(name).version).public}")  # torch without +cpu
