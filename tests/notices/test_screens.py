from memoryhub.notices import inbox, tasks
from memoryhub.notices.models import Delivery, Kind, Webhook
from tests.notices.samples import announce

INBOX, WEBHOOKS = "/p/default/inbox/", "/p/default/settings/webhooks/"


def test_the_inbox_pages_filters_and_is_marked_as_read(team):
    web = team.web(team.viewer)
    assert "No notices yet" in web.get(INBOX).text
    announce(team, Kind.ROLLED_BACK, "<b>oldest</b>")
    for _ in range(50):
        announce(team)
    assert "oldest" not in web.get(INBOX).text
    assert "&lt;b&gt;oldest" in web.get(INBOX, {"page": 2}).text
    assert "oldest" in web.get(INBOX, {"kind": "rolled_back"}).text
    web.post(f"{INBOX}read/")
    assert "No notice matches" in web.get(INBOX, {"show": "unread"}).text


def test_choosing_email(team):
    web = team.web(team.viewer)
    assert "Give an address" in web.post(f"{INBOX}email/", {"kinds": "published"}).text
    web.post(f"{INBOX}email/", {"address": "viewer@team.example", "kinds": "published"})
    assert inbox.subscription_of(team.viewer).kinds == ["published"]


def test_a_webhooks_life(team, receiver):
    web = team.web(team.admin)
    assert "whsec_" in web.post(f"{WEBHOOKS}add/", {"name": "Releases", "url": receiver.url, "kinds": "published"}).text
    one = f"{WEBHOOKS}{Webhook.objects.get().id}/"
    assert "Paused" in web.post(f"{one}edit/", {"name": "Quiet", "url": ""}, follow=True).text

    receiver.script = lambda request: request.answer(404)
    web.post(f"{one}test/")
    tasks.deliver_due()
    assert "It answered 404." in web.get(WEBHOOKS).text
    receiver.script = lambda request: request.answer(200)
    web.post(f"/p/default/settings/deliveries/{Delivery.objects.get().id}/retry/")
    tasks.deliver_due()
    assert "It answered 200." in web.get(WEBHOOKS, {"status": "done"}).text

    assert "No webhooks yet" in web.post(f"{one}remove/", follow=True).text
