import base64
import hmac
import json
import logging

import pytest
from django.core import serializers

from memoryhub.accounts.models import Scope
from memoryhub.audit.models import Entry, Note
from memoryhub.notices import sending, tasks, webhooks
from memoryhub.notices.models import Delivery, Kind, Webhook
from tests.notices.samples import add_webhook, announce
from tests.support.team import Team


def test_the_signature_matches_the_standard_webhooks_test_vector():
    secret, message_id = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signature = sending.signature(f"whsec_{secret}", message_id, 1614265330, '{"test": 2432232314}')
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_receiver_can_verify_what_it_chose_to_get(team, receiver):
    fields = {"name": "Releases", "url": receiver.url, "kinds": ["published"]}
    secret = team.api(team.admin).post("webhooks/", fields).json()["secret"]
    announce(team, Kind.ROLLED_BACK)
    notice = announce(team, text="退货 <!channel> & <https://evil.example|this>")
    tasks.deliver_due()
    [request] = receiver.requests
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode() + request.body
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert json.loads(request.body) == {
        "text": f"[default] 退货 &lt;!channel&gt; &amp; &lt;https://evil.example|this&gt;\n{notice.url}",
        "kind": "published",
        "project": "default",
        "url": "https://hub.example/p/default/skills/",
        "links": [],
        "at": notice.created_at.isoformat(),
    }


def test_the_url_and_the_secret_are_never_shown_stored_or_logged(team, receiver, caplog):
    caplog.set_level(logging.INFO)
    api, web = team.api(team.admin), team.web(team.admin)
    added = api.post("webhooks/", {"name": "Releases", "url": receiver.url}).json()
    one = f"webhooks/{added['webhook']['id']}/"
    receiver.script = lambda request: request.answer(500)
    replies = [api.patch(one, {"url": f"{receiver.url}-2"}), api.post(f"{one}test/")]
    tasks.deliver_due()
    assert [request.path for request in receiver.requests] == ["/services/hush-hush-2"]
    replies += [api.get(path) for path in ("webhooks/", one, "deliveries/", "audit/")]
    replies += [web.get(f"/p/default/{path}") for path in ("settings/webhooks/", f"settings/{one}edit/", "audit/")]
    assert {reply.status_code for reply in replies} == {200, 202}
    rows = [serializers.serialize("json", table.objects.all()) for table in (Webhook, Delivery, Entry, Note)]
    for text in (str(added["webhook"]), caplog.text, *rows, *(reply.text for reply in replies)):
        assert "hush-hush" not in text
        assert added["secret"] not in text
    actions = Entry.objects.filter(action__startswith="webhook").values_list("action", flat=True)
    assert sorted(actions) == ["webhook.add", "webhook.change", "webhook.test"]


@pytest.mark.parametrize(
    "flaw",
    [
        {"url": "ftp://127.0.0.1/"},
        {"url": "http://"},
        {"url": "http://127.0.0.1:99999/"},
        {"url": "http://[::1/"},
        {"url": "http://127.0.0.1/a\nb"},
        {"url": "http://127.0.0.1/" + "a" * 2000},
        {"kinds": ["test"]},
        {"name": ""},
    ],
)
def test_bad_settings_are_refused(team, flaw):
    api, fields = team.api(team.admin), {"name": "Releases", "url": "http://127.0.0.1:9/"}
    assert api.post("webhooks/", fields | flaw).status_code == 400
    assert api.post("webhooks/", fields).status_code == 201


def test_only_this_projects_admins_manage_them(team, model):
    one, delivery = f"webhooks/{add_webhook(team).id}/", f"deliveries/{Delivery.objects.get().id}/"

    def statuses(api):
        replies = [api.get(delivery), api.post(f"{delivery}retry/"), api.post(f"{one}test/"), api.delete(one)]
        return [reply.status_code for reply in replies]

    other = Team(model, "other")
    assert statuses(team.api(team.reviewer)) == statuses(team.api(team.admin, Scope.WRITE)) == [403] * 4
    assert statuses(other.api(other.admin)) == [404] * 4
    assert statuses(team.api(team.admin)) == [200, 202, 202, 204]


def test_a_removed_webhook_gets_nothing_more_and_stays_in_the_log(team, receiver):
    webhook, _ = webhooks.add_webhook("Releases", receiver.url, Kind.values, actor=team.admin)
    announce(team)
    webhooks.remove_webhook(webhook, actor=team.admin)
    announce(team)
    tasks.deliver_due()
    delivery = Delivery.objects.get()
    assert (delivery.receiver, delivery.status, delivery.webhook.encrypted_url) == ("Releases", "failed", "")
    assert receiver.requests == list(webhooks.webhooks(team.admin)) == []
