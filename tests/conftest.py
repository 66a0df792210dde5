import gc
import os
from pathlib import Path

import pytest
from django.test import TransactionTestCase
from hypothesis import HealthCheck
from hypothesis import settings as property_settings

from tests.support.database import empty_database

pytest_plugins = [
    "tests.support.browser",
    "tests.support.builtin",
    "tests.support.model",
    "tests.support.embedder",
    "tests.support.postgres",
    "tests.support.stack",
    "tests.support.team",
    "tests.support.releases",
]


def pytest_collection_finish():
    # Modules and tests stay to the end, so the collector need not walk them again.
    gc.freeze()


def pytest_configure():
    # Every property test draws the same examples on each run, and none is timed.
    property_settings.register_profile(
        "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    property_settings.load_profile("seeded")
    # Less often than by default: Django's queries make many objects that die young.
    gc.set_threshold(50_000, 20, 20)
    if os.environ.get("PYTEST_XDIST_WORKER"):
        # The other workers need the other cores.
        os.environ.setdefault("MEMORYHUB_MODEL_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Mark tests by their fixtures, and put long ones first: left to the end, one would keep the other workers idle."""
    for item in items:
        if "corpus" in item.fixturenames:
            item.add_marker("long")
        if "live_server" in item.fixturenames:
            item.add_marker("stack")
    yield
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="session")
def corpus():
    """Public skills and case files, which are other people's and so are not kept in this repository."""
    if not os.environ.get("MEMORYHUB_CORPUS"):
        pytest.skip("Set MEMORYHUB_CORPUS to a folder of public sample data to run this test.")
    return Path(os.environ["MEMORYHUB_CORPUS"])


@pytest.fixture(scope="session", autouse=True)
def _empty_the_database_after_tests_that_commit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: empty_database())
        yield


@pytest.fixture(autouse=True)
def _own_folders(settings, tmp_path):
    settings.LEDGER, settings.RUN_FOLDER = str(tmp_path / "ledger"), str(tmp_path)
