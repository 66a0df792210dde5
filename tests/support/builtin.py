"""Run the real built-in model for the tests that are marked `model`."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

# The first run on a machine downloads 724 MB.
PREPARATION_SECONDS = 1800

open_directly = build_opener(ProxyHandler({})).open


@contextmanager
def running_server(**environment):
    """Yield the base URL of a server on a free loopback port."""
    command = [sys.executable, "-m", "memoryhub.llm.builtin", "--port", "0"]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            announcement = process.stdout.readline()
            assert announcement, "The built-in model's server did not start."
            yield announcement.split()[-1]
        finally:
            process.terminate()


def settled_status(url):
    """The first status that is not `preparing`, or the last one if time runs out."""
    deadline = time.monotonic() + PREPARATION_SECONDS
    while True:
        with open_directly(f"{url}/status", timeout=60) as response:
            status = json.load(response)
        if status["state"] != "preparing" or time.monotonic() > deadline:
            return status
        time.sleep(0.1)


@pytest.fixture(scope="session")
def builtin_model_url():
    with running_server() as url:
        status = settled_status(url)
        if status["state"] != "ready":
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"The built-in model is not available. {status['detail']}")
        yield url
