import threading

import pytest

from memoryhub.llm.builtin.preparation import RETRY_SECONDS, NotReady, Preparation, Status


def settle(preparation):
    preparation.status()
    for thread in threading.enumerate():
        if thread.name == "prepare-model":
            thread.join()
    return preparation.status()


def test_progress_shows_while_one_load_serves_every_asker():
    reported, finish, loads = threading.Event(), threading.Event(), []

    def load(name, report):
        loads.append(report)
        report("Halfway.")
        reported.set()
        finish.wait(60)
        return "engine"

    preparation = Preparation("a model", load)
    with pytest.raises(NotReady):
        preparation.model()
    reported.wait(60)
    assert preparation.status() == Status("preparing", "Halfway.")
    finish.set()
    assert settle(preparation).state == "ready"
    assert (preparation.model(), len(loads)) == ("engine", 1)


@pytest.mark.parametrize("failure", [NotReady("No disk."), MemoryError("No disk.")])
def test_a_failure_is_reported_and_tried_again_after_a_pause(failure):
    now, failures = 0, [failure]

    def load(name, report):
        if failures:
            raise failures.pop()
        return "engine"

    preparation = Preparation("a model", load, clock=lambda: now)
    assert "No disk." in settle(preparation).detail
    now = RETRY_SECONDS - 1
    assert settle(preparation).state == "failed"
    now = RETRY_SECONDS
    assert settle(preparation).state == "ready"
