import json

import pytest
from django.db import connection

from memoryhub.accounts import members
from memoryhub.notices import inbox, tasks, webhooks
from memoryhub.notices.models import Delivery, Kind
from tests.notices.samples import announce


@pytest.fixture(autouse=True)
def _subscribed(team):
    inbox.subscribe("reviewer@team.example", [Kind.PUBLISHED, Kind.REVIEW_WANTED], actor=team.reviewer)


def test_a_chosen_kind_comes_as_plain_text_with_a_link(team, mail_server):
    announce(team, Kind.ROLLED_BACK)
    announce(team, text="退货 v2 is live.")
    tasks.deliver_due()
    [message] = mail_server.messages
    assert (message["To"], message["Subject"]) == ("reviewer@team.example", "[default] 退货 v2 is live.")
    assert message.get_content_type() == "text/plain"
    assert "https://hub.example/p/default/skills/" in message.get_content()
    assert Delivery.objects.get().status == "done"


def test_a_reason_cannot_add_a_header(team, mail_server):
    announce(team, text="Because\r\nBcc: other@team.example\u2028X-Evil: 1\r\n.\r\n" + "长" * 4000)
    tasks.deliver_due()
    [message] = mail_server.messages
    assert mail_server.recipients == ["reviewer@team.example"]
    assert (message["Bcc"], message["X-Evil"]) == (None, None)
    assert "[default] Because Bcc: other@team.example X-Evil: 1 . 长" in message["Subject"]


def test_without_a_mail_server_nothing_is_queued_and_the_page_says_so(team, settings):
    announce(team)
    assert not Delivery.objects.exists()
    assert "Email is not set up" in team.web(team.reviewer).get("/p/default/inbox/email/").text
    settings.EMAIL_HOST = "127.0.0.1"
    assert "Email is not set up" not in team.web(team.reviewer).get("/p/default/inbox/email/").text


def test_a_former_reviewer_is_not_asked_for_reviews(team, mail_server):
    members.change_role(members.find_member("default-reviewer", actor=team.admin), "viewer", actor=team.admin)
    announce(team, Kind.REVIEW_WANTED)
    published = announce(team)
    assert Delivery.objects.get().notice == published


def test_someone_who_has_left_gets_nothing_that_was_queued(team, mail_server):
    announce(team)
    members.remove_member(members.find_member("default-reviewer", actor=team.admin), actor=team.admin)
    connection.check_constraints()
    tasks.deliver_due()
    assert (mail_server.messages, Delivery.objects.get().status) == ([], "failed")


@pytest.mark.parametrize(("code", "status"), [(451, "queued"), (550, "failed")])
def test_only_a_passing_refusal_is_retried(team, mail_server, code, status):
    mail_server.recipient_code = code
    announce(team)
    tasks.deliver_due()
    delivery = Delivery.objects.get()
    assert (delivery.status, delivery.last_result) == (status, f"The mail server refused the address with {code}.")


def test_choosing_by_api(team):
    api, choice = team.api(team.author), {"address": "author@team.example", "kinds": ["published"]}
    assert api.get("notices/email/").json() == {"address": "", "kinds": [], "can_send": False}
    assert api.put("notices/email/", choice).status_code == 200
    for flaw in ({"address": ""}, {"address": "a@team.example\nBcc: b@team.example"}, {"kinds": ["review_wanted"]}):
        assert api.put("notices/email/", choice | flaw).status_code == 400
    assert api.get("notices/email/").json() == choice | {"can_send": False}


def test_a_notices_links_come_by_email_and_to_a_webhook(team, mail_server, receiver):
    webhooks.add_webhook("Chat", receiver.url, [Kind.PUBLISHED], actor=team.admin)
    inbox.notify(team.project, Kind.PUBLISHED, "Look.", path="/here/", links={"Roll back": "/there/"})
    tasks.deliver_due()
    [message], body = mail_server.messages, json.loads(receiver.requests[0].body)
    assert "Roll back: https://hub.example/there/" in message.get_content()
    assert body["text"].endswith("https://hub.example/here/\nRoll back: https://hub.example/there/")
    assert body["links"] == [{"label": "Roll back", "url": "https://hub.example/there/"}]
