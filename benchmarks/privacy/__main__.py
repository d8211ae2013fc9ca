"""Noise never comes from the seed, so the figures of trainings differ from call to call."""

import argparse
import warnings

from benchmarks.common import heading, row, sized
from benchmarks.privacy import quality, ratings
from benchmarks.privacy.audit import Audit
from fedloom import threads


def audit() -> None:
    heading("Lower bound at epsilon 3", "With all noise", "With a tenth")
    row("sums", *(Audit(3, cut).of_sums(sized(200_000, 500)) for cut in (1, 0.1)))
    row("DP-SGD", *(Audit(3, cut).of_dp_sgd(sized(10_000, 100)) for cut in (1, 0.1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=["tables", "heart-tables", "fashion", "fashion-step", "audit", "ratings"]
    )
    parser.add_argument("--draws", type=int, default=1)
    options = parser.parse_args()
    threads.use(1)
    warnings.simplefilter("ignore")
    trainings = {
        "tables": quality.tables,
        "heart-tables": quality.heart,
        "fashion": quality.fashion,
        "ratings": ratings.trainings,
    }
    if options.part in trainings:
        trainings[options.part](sized(options.draws, 1))
    else:
        {"fashion-step": quality.step, "audit": audit}[options.part]()
