import pytest

from tests.support.campaigns import add_topics, adopt, knows_topics, topic_case


@pytest.fixture
def topics(team):
    """v1 is live, and knows one of three topics. Each has train and holdout cases."""

    def build():
        first = team.draft("Know returns")
        add_topics(team, first.skill, ["returns", "shipping", "sizes"])
        add_topics(team, first.skill, ["returns", "shipping", "sizes"], each=3, role="holdout")
        team.add_cases(topic_case("returns", 0, "safety"))
        return adopt(team, first)

    first = team.once(build)
    team.model.script = knows_topics
    team.model.calls.clear()
    return first
