"""What keeps memory in step with the number of sites. benchmarks/speed/scale.py measures it."""

import pytest

from fedloom import limits
from fedloom.errors import VerificationError
from fedloom.exchange.history import INDEX, History
from fedloom.exchange.messages import Index
from fedloom.tracking import report
from tests.support import people
from tests.support.stepping import Stepper


def test_parties_in_one_process_share_a_commit_but_notice_its_change(tmp_path):
    steps = Stepper(people.federation(), tmp_path).set_up()
    a, b, c = (steps.parties[name] for name in people.SITES)
    assert a.index is b.index
    file = steps.file("coordinator", "index")
    content = bytearray(file.read_bytes())
    content[-100] ^= 1
    file.write_bytes(content)
    with pytest.raises(VerificationError, match="was changed"):
        c.box.read(INDEX, Index)


def test_past_the_limit_no_table_of_site_by_site_is_kept(tmp_path, monkeypatch):
    def trained(name):
        steps = Stepper(people.federation("hybrid"), tmp_path / name).set_up()
        return steps.finish(), History.read(steps.coordinator.box)

    paired, history = trained("paired")
    assert len(history.mean_influence()) == len(paired.overlap.shared) == 3
    monkeypatch.setattr(limits, "MAX_PAIRED_SITES", 2)
    summary, history = trained("unpaired")
    assert not history.mean_influence() and not summary.overlap.shared
    sites = {name: x.model_copy(update={"shared_ids": {}}) for name, x in paired.sites.items()}
    assert (summary.model_hash, summary.sites) == (paired.model_hash, sites)
    assert 'id="influence"' not in report.render(history)
