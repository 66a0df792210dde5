import pytest
import yaml

from memoryhub.harness.folders import with_name


@pytest.mark.parametrize("before", ["", "\n", "  # A comment\n", "# A comment\r\n\r\n"])
def test_a_nameless_skill_gets_its_name(before):
    named = with_name(f"---\n{before}description: x\n---\nText", "returns").decode()
    assert yaml.safe_load(named.split("---")[1]) == {"name": "returns", "description": "x"}


@pytest.mark.parametrize("front", ["name: returns\n", "  description: x\n", "# A comment\n{description: x}\n"])
def test_frontmatter_that_has_a_name_or_that_a_new_line_would_break_stays(front):
    assert with_name(f"---\n{front}---\nText", "returns") == f"---\n{front}---\nText".encode()


@pytest.mark.parametrize("line", ["name: {}", "name: '{}' # Short.", 'name:  "{}"\r'])
def test_a_renamed_skill_gets_its_new_name_in_its_frontmatter_alone(line):
    text = f"---\n{line}\ndescription: x\n---\nname: old\n"

    assert with_name(text.format("old"), "new") == text.format("new").encode()
