"""Flower's FedXgbBagging, with the settings of its XGBoost quickstart. Prints each round's AUC.

FOLDER ROUNDS: the folder holds site-0.csv to site-4.csv and test.csv, numbers with the label last.
"""

import sys
from functools import cache

import numpy as np
import xgboost
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedXgbBagging

from benchmarks.peers.flower_runtime import simulate, site_of

SITES = 5
SETTINGS = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 8, "eval_metric": "auc"}
SETTINGS |= {"tree_method": "hist", "nthread": 1}
folder, rounds, client, scores = sys.argv[1], int(sys.argv[2]), ClientApp(), []


def rows(name):
    table = np.loadtxt(f"{folder}/{name}.csv", delimiter=",", skiprows=1)
    return xgboost.DMatrix(table[:, :-1], table[:, -1])


def loaded(arrays):
    content = bytearray(arrays["0"].numpy().tobytes())
    return xgboost.Booster(SETTINGS, model_file=content) if content else None


@client.train()
def train(message, context):
    kept, site = vars(sys.modules["xgboost"]).setdefault("kept", {}), site_of(context)
    if site not in kept:  # an actor outlives this module's copy
        kept[site] = rows(f"site-{site}")
    model = xgboost.train(SETTINGS, kept[site], 1, xgb_model=loaded(message.content["arrays"]))
    tree = model[model.num_boosted_rounds() - 1 :].save_raw("json")
    arrays = ArrayRecord([np.frombuffer(tree, np.uint8)])
    weight = MetricRecord({"num-examples": kept[site].num_row()})
    return Message(RecordDict({"arrays": arrays, "metrics": weight}), reply_to=message)


def coordinate(grid, context):
    test = cache(rows)

    def score(round, arrays):
        if round:
            scores.append(loaded(arrays).eval(test("test")).rpartition(":")[2])

    strategy = FedXgbBagging(min_available_nodes=SITES, min_train_nodes=SITES, fraction_evaluate=0)
    strategy.start(grid, ArrayRecord([np.zeros(0, np.uint8)]), rounds, evaluate_fn=score)


simulate(coordinate, client, SITES)
print(*scores)
