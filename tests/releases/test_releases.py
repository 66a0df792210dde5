"""What each release stored opens whole in this one. `make.py` made the data sets, from test data."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from django.core.management import call_command

from memoryhub.accounts.models import User
from memoryhub.audit import checkpoints
from tests.support.team import PASSWORD, ProjectClient

HERE = Path(__file__).parent


def as_far_as(then, now):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_far_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_far_as, then, now))
    return now


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.long
def test_a_release_opens_whole(release, db, client, monkeypatch):
    kept = json.loads((HERE / f"{release}.json").read_text())
    monkeypatch.setattr("django.utils.timezone.now", lambda: datetime.fromisoformat(kept["made_at"]))

    call_command("restore", HERE / f"{release}.zip")

    api = ProjectClient("default", kept["token"])
    for path, then in kept["replies"].items():
        assert as_far_as(then, api.get(path).json()) == then, path
    assert checkpoints.verify().holds
    assert User.objects.get(username="default-reviewer").check_password(PASSWORD)
    assert api.post("outcomes/", {"outcomes": [{"exposure": kept["exposure"], "success": True}]}).status_code < 300
    assert api.post("memories/recall/", {"subject": "顾客-1", "query": "Oslo"}).json()["memories"]
    published = api.post("skills/support/versions/2/publish/", {"reason": "It held.", "waive": ["canary"]})
    assert published.json()["state"] == "published"
    assert api.post("skills/support/rollback/", {"reason": "It did not."}).json()["number"] == 1
