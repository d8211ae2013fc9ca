"""What all benchmarks share: their size, their options and their tables."""

import argparse
import os

from fedloom import threads

SMALL = bool(os.environ.get("BENCHMARK_SMALL"))


def sized[T](full: T, small: T) -> T:
    """With BENCHMARK_SMALL=1, a benchmark only shows that it runs. Its figures mean nothing."""
    return small if SMALL else full


def part_and_seeds(description: str | None) -> tuple[str, range]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", choices=["tables", "fashion"])
    parser.add_argument("--first-seed", type=int, default=0, help="defaults were chosen on 100 up")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    threads.use(1)
    return options.part, range(options.first_seed, options.first_seed + sized(options.seeds, 1))


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(_cell, cells)), "|", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:#.3g}" if abs(value) < 99.95 else f"{value:.0f}"
