import json

import pytest
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection, transaction

from memoryhub.accounts import projects
from memoryhub.accounts.access import Actor
from memoryhub.audit import chain, checkpoints
from memoryhub.audit.models import Entry, Note
from tests.support.team import at_once


@pytest.fixture
def log(db):
    actor = Actor.console(projects.ensure_project())
    for number in range(4):
        chain.record(actor, "test.step", actor.project, reason=f"reason {number}", details={"share": 0.10})


def run_sql(statement, *, past_the_triggers=False):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        if past_the_triggers:
            cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute(statement)


TAMPERING = {
    "actor's name": "UPDATE audit_entry SET actor_name = 'someone else' WHERE sequence = 3",
    "actor's id": "UPDATE audit_entry SET actor_id = gen_random_uuid() WHERE sequence = 3",
    "object's name": "UPDATE audit_entry SET object_name = 'other' WHERE sequence = 3",
    "project": "UPDATE audit_entry SET project_id = gen_random_uuid() WHERE sequence = 3",
    "action": "UPDATE audit_entry SET action = 'version.publish' WHERE sequence = 3",
    "state": "UPDATE audit_entry SET to_state = 'approved' WHERE sequence = 5",
    "time": "UPDATE audit_entry SET at = at - interval '1 microsecond' WHERE sequence = 3",
    "hashed text": "UPDATE audit_entry SET text = text || ' ' WHERE sequence = 3",
    "text and hash together": """
        UPDATE audit_entry SET action = 'x', text = replace(text, 'test.step', 'x'),
            hash = encode(sha256(replace(text, 'test.step', 'x')::bytea), 'hex') WHERE sequence = 3""",
    "reason": "UPDATE audit_note SET reason = 'another reason' WHERE entry_id = 3",
    "details": "UPDATE audit_note SET details_json = '{}' WHERE entry_id = 3",
    "first deleted": "DELETE FROM audit_entry WHERE sequence = 1",
    "middle deleted": "DELETE FROM audit_entry WHERE sequence = 3",
    "last deleted": "DELETE FROM audit_entry WHERE sequence = 5",
    "head deleted": "DELETE FROM audit_head",
    "truncated": "TRUNCATE audit_entry CASCADE",
    "reordered": """
        UPDATE audit_entry SET sequence = -sequence WHERE sequence IN (2, 3);
        UPDATE audit_entry SET sequence = 5 + sequence WHERE sequence < 0""",
}


@pytest.mark.parametrize("statement", TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_refused_and_found_when_forced(log, statement):
    with pytest.raises(DatabaseError, match="Cannot"):
        run_sql(statement)
    call_command("verify_audit")

    run_sql(statement, past_the_triggers=True)

    with pytest.raises(CommandError, match="broken"):
        call_command("verify_audit")


def test_erasing_a_note_leaves_the_chain_whole_and_is_reported(log):
    Note.objects.filter(entry=3).delete()

    verification = checkpoints.verify()

    assert (verification.holds, verification.entries, verification.erased_notes) == (True, 5, 1)


def test_the_chained_text_holds_no_name_and_no_reason(log):
    entry = Entry.objects.first()

    assert (entry.actor_name, entry.object_name, entry.note.reason) == ("Server console", "default", "reason 3")
    assert not any(word in entry.text for word in ("Server console", "default", "reason 3"))
    assert json.loads(entry.text)["previous"] == Entry.objects.get(sequence=4).hash


def test_eight_writers_do_not_fork_the_chain(transactional_db):
    actor = Actor.console(projects.ensure_project())

    def write():
        for _ in range(25):
            with transaction.atomic():
                chain.record(actor, "test.step", actor.project)
        return checkpoints.verify().holds

    assert at_once(*[write] * 8) == [True] * 8
    assert checkpoints.verify().entries == 201
    assert len({json.loads(entry.text)["previous"] for entry in Entry.objects.all()}) == 201
