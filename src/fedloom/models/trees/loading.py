"""A saved forest, ready to score rows."""

from pathlib import Path

from fedloom.data.rows import Floats, Rows
from fedloom.data.schema import Features, Target
from fedloom.models import card
from fedloom.models.trees import storing, tables
from fedloom.models.trees.forest import Forest


def load_part(folder: Path, name: str, part: card.Part, target: Target, device: str) -> Forest:
    return storing.forest_of(card.read_vector(folder, name, part))


def scores(forest: Forest, rows: Rows, features: Features) -> Floats:
    return forest.scores(tables.binned(rows, features, forest.bins))
