import time
from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.db import leases
from memoryhub.evolution.models import Proposal


@pytest.fixture
def row(team):
    return Proposal.objects.create(project=team.project, asked_by=team.author.account, of_a_cluster=False)


def test_one_worker_at_a_time_holds_a_row(row):
    with leases.holding(Proposal, row.id) as first:
        with leases.holding(Proposal, row.id) as second:
            assert not second.exists()
        assert first.exists()
        assert leases.abandoned(Proposal.objects.all()) == []
    assert leases.abandoned(Proposal.objects.all()) == [row.id]


def test_a_worker_whose_lease_has_passed_to_another_writes_nothing(row):
    with leases.holding(Proposal, row.id) as slow:
        Proposal.objects.update(leased_until=timezone.now() - timedelta(seconds=1))
        with leases.holding(Proposal, row.id) as successor:
            assert (slow.update(message="late"), successor.update(message="on time")) == (0, 1)


@pytest.mark.django_db(transaction=True)
def test_a_lease_is_renewed_with_the_work_s_news_while_it_lasts(row, monkeypatch):
    monkeypatch.setattr(leases, "LEASE", timedelta(seconds=0.2))
    with leases.holding(Proposal, row.id, news=lambda: {"message": "Half done"}) as ours:
        first_end = ours.get().leased_until
        for _ in range(300):
            if ours.get().message:
                break
            time.sleep(0.1)
        assert ours.get().leased_until > first_end
        assert ours.get().message == "Half done"
