"""A worker whose parent is gone ends at once and in silence."""

import multiprocessing

import cloudpickle
import pytest

from fedloom.runners.folder import opened
from fedloom.runners.worker import Order, serve
from tests.support import people


@pytest.mark.parametrize("answer", ["read", "unread", "still to come"])
def test_a_worker_ends_in_silence_when_its_pipe_is_closed(here, capfd, answer):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=serve, args=(theirs, {}))
    worker.start()
    theirs.close()
    with opened(people.federation(), here / "run") as run:
        ours.send_bytes(cloudpickle.dumps(run))
        ours.send(Order("open", 0, ("coordinator",)))
        if answer != "still to come":
            assert ours.poll(120)
        if answer == "read":
            ours.recv()
        ours.close()
        worker.join(120)
    assert not worker.is_alive()
    assert capfd.readouterr().err == ""
