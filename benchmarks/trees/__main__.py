"""Trees on five skewed sites, against pooled LightGBM and Flower's XGBoost bagging.

python -m benchmarks.trees scores [TABLE ...]       after 10, 20 and 40 rounds
python -m benchmarks.trees mislabelled [TABLE ...]  two of the five sites have wrong labels
python -m benchmarks.trees flower                   needs benchmarks/peers/install
python -m benchmarks.trees large                    a million rows by 50 columns
"""

import argparse

from benchmarks.common import sized
from benchmarks.trees import quality, speed, tables
from fedloom import threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "mislabelled", "flower", "large"])
    parser.add_argument("tables", nargs="*", default=sized(list(tables.REPORTED), ["breast"]))
    parser.add_argument("--seeds", type=int, default=sized(3, 1))
    options = parser.parse_args()
    threads.use(1)
    if options.part in ("flower", "large"):
        getattr(speed, options.part)()
    else:
        getattr(quality, options.part)(options.tables, range(options.seeds))


if __name__ == "__main__":
    main()
