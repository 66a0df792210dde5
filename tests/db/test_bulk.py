from django.utils import timezone

from memoryhub.db import bulk
from memoryhub.runs.models import Run


def blank(team, key):
    now = timezone.now()
    return Run(project=team.project, id_hash=key, started_at=now, received_at=now)


def test_rows_are_stored_as_the_orm_would_store_them(team, monkeypatch):
    monkeypatch.setattr(bulk, "_CHARACTERS", 1)
    ours, theirs, names = blank(team, "a"), blank(team, "b"), [field.name for field in Run._meta.fields[3:]]
    bulk.insert_new(Run, [ours, blank(team, "a"), theirs])
    values = {
        "task": 'It\'s %s \\ "🙂"',
        "mentions": ["a,b", "NULL", ""],
        "tried_versions": [ours.id],
        "metadata": {"none": None, "large": 10**30, "small": 1e-7},
        "cost": 0.1 + 0.2,
        "success": False,
        **dict.fromkeys(["started_at", "received_at"], timezone.now()),
    }
    for row in (ours, theirs):
        vars(row).update(values)

    bulk.update_rows(Run, [ours], names)
    Run.objects.filter(id=theirs.id).update(**values)

    first, second = Run.objects.values(*(name for name in names if name != "id_hash"))
    assert first == second
    assert first.items() >= values.items()
