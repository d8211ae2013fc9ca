from pathlib import Path

import pytest

from fedloom.errors import FedloomError
from fedloom.results.tracked import Tracking
from fedloom.runners import inline
from tests.support import people
from tests.support.stepping import Stepper

FULL = Path("/dev/full")


@pytest.mark.skipif(not FULL.exists(), reason="only Linux has a device that is always full")
def test_a_full_disk_gives_one_line_and_loses_nothing(space, tmp_path):
    federation = people.federation(rounds=1, mlflow=space.settings.model_dump(exclude_none=True))
    tracking = Tracking(inline.walk(Stepper(federation, tmp_path).run))
    for name in ("summary.json", "report.html", "model/code/fedloom.zip", "model/MLmodel"):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)
        file.symlink_to(FULL)
        with pytest.raises(FedloomError, match=r"^[^\n]*No space left on device[^\n]*$"):
            tracking.finish()
        file.unlink()
    assert tracking.finish().mlflow.model_uri == f"models:/{space.name}/1"
