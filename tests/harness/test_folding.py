import pytest

from memoryhub.harness.folding import fold


@pytest.mark.parametrize(
    "spelling",
    [
        "CAFÉ Straße",
        "ｃａｆé ｓｔｒａｓｓｅ",
        " café\u00a0\t\nstrasse ",
        "ca\u200bfe\u00ad\u0301 stras\U000e0041se",
    ],
)
def test_spellings_that_look_alike_fold_alike(spelling):
    assert fold(spelling) == "café strasse"


def test_accents_and_word_breaks_still_count():
    assert len({fold("cafe bar"), fold("café bar"), fold("cafebar")}) == 3


def test_a_flood_of_combining_marks_is_kept():
    assert len(fold("x" + "\u0301\u0316" * 200_000)) == 400_001
