from memoryhub.accounts.models import Scope
from memoryhub.evolution.models import CaseWriting
from tests.client.conftest import token_of
from tests.evolution.case_writing.test_writing import finish


def test_a_reviewer_has_cases_written_and_decides_on_them(team, mhub, monkeypatch):
    team.draft("New")
    assert mhub("write-cases", "support").code == 2
    monkeypatch.setenv("MEMORYHUB_TOKEN", token_of(team.reviewer, Scope.REVIEW))
    monkeypatch.setattr("time.sleep", lambda _: finish(CaseWriting.objects.get()))
    assert mhub("write-cases", "support")[:2] == (0, "support: writing done. 12 proposed, with 0 tokens.\n")
    assert mhub("proposed", "support", "--accept", "attack-in-a-file-en", "nothing").code == 2
    left = mhub("proposed", "support", "--accept", "attack-in-a-file-en", "--drop", "attack-in-a-file-zh")
    assert len(left.out.splitlines()) == 10
    assert team.skill.suite.cases.get().key == "attack-in-a-file-en"
