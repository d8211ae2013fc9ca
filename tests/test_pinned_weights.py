"""The weights of a small seeded training in each mode. A change that moves them changes behaviour.

The settings are spelt out, so that a better default leaves these alone. After a change that is
meant to move them, `python -m tests.test_pinned_weights` writes them anew.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from fedloom.runners import inline
from tests.support import people

PINNED = Path(__file__).with_name("stored") / "pinned-weights.json"
_GLOBAL = {
    "model": {"type": "mlp", "hidden": [4]},
    "training": {"optimizer": "sgd", "learning_rate": 0.1, "momentum": 0.5, "batch_size": 32},
}
SETTINGS = {"horizontal": _GLOBAL, "hybrid": _GLOBAL, "vertical": {"model": "linear"}}


def weights(mode, folder):
    inline.train(people.federation(mode, **SETTINGS[mode]), folder)
    return {
        f"{file.stem}/{name}": tensor.ravel().tolist()
        for file in sorted(folder.glob("model/*.safetensors"))
        for name, tensor in sorted(safetensors.numpy.load_file(file).items())
    }


@pytest.mark.parametrize("mode", people.MODES)
def test_a_seeded_training_gives_the_pinned_weights(tmp_path, mode):
    found, pinned = weights(mode, tmp_path), json.loads(PINNED.read_text())[mode]
    assert found.keys() == pinned.keys()
    for name, values in pinned.items():  # processors differ in the last digits
        np.testing.assert_allclose(found[name], values, atol=2e-5, err_msg=name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = {
            mode: {
                name: np.round(values, 7).tolist()
                for name, values in weights(mode, Path(scratch, mode)).items()
            }
            for mode in people.MODES
        }
    PINNED.write_text(json.dumps(made, indent=1) + "\n")
