import io

import pytest
from django.core.management import CommandError, call_command

from tests.support.team import ProjectClient

pytestmark = pytest.mark.django_db


def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


def test_a_token_made_at_the_console_works_in_each_of_its_owner_s_projects():
    manage("add_user", "bot", "--role", "agent")
    manage("add_user", "bot", "--role", "agent", "--project", "shop")

    everywhere, one = (manage("add_token", "bot", *more).splitlines()[-1] for more in ([], ["--project", "shop"]))

    statuses = [
        ProjectClient(slug, token).get("skills/").status_code
        for token in (everywhere, one)
        for slug in ("default", "shop")
    ]
    assert statuses == [200, 200, 404, 200]


def test_a_person_added_at_the_console_can_sign_in(client):
    manage("add_user", "first", "--role", "reviewer", "--password", "pw")

    assert (
        client.post("/sign-in/", {"username": "first", "password": "pw"}, follow=True).request["PATH_INFO"]
        == "/p/default/"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add_token", "nobody"], "add_user first"),
        (["add_token", "bot", "--scope", "review"], "Machines do not review"),
        (["add_user", "bot", "--role", "agent"], "member already"),
        (["add_user", "two words", "--role", "viewer"], "username"),
        (["add_user", "other", "--role", "viewer", "--project", "Not a slug"], "slug"),
    ],
)
def test_a_mistake_is_explained(arguments, words):
    manage("add_user", "bot", "--role", "agent")

    with pytest.raises(CommandError, match=words):
        manage(*arguments)


def test_a_first_start_leads_to_creating_the_admin():
    assert "http://here/set-up/" in manage("welcome", "--url", "http://here")
    manage("add_user", "first", "--role", "admin")
    assert "set-up" not in manage("welcome", "--url", "http://here")
