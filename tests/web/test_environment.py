from tests.support.team import case


def test_a_voter_sees_the_case_s_files_as_text(team):
    draft = team.draft("Knows h0")
    team.add_cases(case("h0", "holdout", files={"items": "<b>Kettle</b>", "logo.png": {"base64": "/w=="}}))
    team.evaluate(draft)

    page = team.web(team.reviewer).get("/p/default/skills/support/versions/1/compare/1/").text
    [pair] = team.api(team.reviewer).post("skills/support/versions/1/review/").json()["pairs"]

    assert all(words in page for words in ("&lt;b&gt;Kettle", "logo.png", "It is not text."))
    assert pair["environment"]["files"]["items"] == "<b>Kettle</b>"
