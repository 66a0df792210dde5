import pytest

from tests.support.team import PASSWORD


@pytest.fixture
def open_site(browser, live_server):
    """Opens a new browser window, signed in if given an actor. A script error or a CSP refusal fails the test."""
    errors = []

    def note(message):
        # A page that answers 400 or 404 on purpose is logged as a failed resource.
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def open_(actor=None, **options):
        page = browser.new_context(base_url=live_server.url, **options).new_page()
        page.on("console", note)
        page.on("pageerror", errors.append)
        page.goto("/")
        if actor:
            page.get_by_label("Username").fill(actor.user.username)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
            page.wait_for_url("**/p/*/")
        return page

    yield open_
    assert errors == []
