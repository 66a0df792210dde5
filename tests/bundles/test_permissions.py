from dataclasses import astuple

import pytest

from memoryhub.bundles.permissions import permission_changes
from tests.bundles.samples import skill


def changes(old, new):
    return [astuple(change) for change in permission_changes(old, new)]


@pytest.mark.parametrize(
    "tools",
    [
        "Read Bash(git add:*)",
        "Read, Bash(git add:*)",
        "[Read, 'Bash(git add:*)']",
        "\n- Read\n- Bash(git add:*)",
    ],
)
def test_each_allowed_tool_is_one_permission_however_it_is_listed(tools):
    assert changes(None, skill(f"allowed-tools: {tools}")) == [
        ("added", "tool", "Read"),
        ("added", "tool", "Bash(git add:*)"),
    ]


def test_widening_a_tool_shows_and_reordering_does_not():
    old, new = skill("allowed-tools: Read Grep Bash(git:*)"), skill("allowed-tools: Grep Bash Read")
    assert changes(old, new) == [("added", "tool", "Bash"), ("removed", "tool", "Bash(git:*)")]


def test_a_hook_shows_its_event_and_command():
    hooks = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - command: ./check.sh"
    assert changes(skill(), skill(hooks)) == [
        ("added", "hook", 'PreToolUse: {"hooks": [{"command": "./check.sh"}], "matcher": "Bash"}')
    ]


def test_invalid_yaml_elsewhere_does_not_hide_a_tool():
    assert changes(skill(), skill("tags: [open\nallowed-tools: Bash")) == [("added", "tool", "Bash")]


def test_shell_that_runs_on_loading_is_told_from_quoted_code():
    body = "Branch: !`git status`\n```!\nmake\n```\n```sh\nls\n```\nFix `#REF!` and `!` or `x`."
    added = [(kind, detail) for _, kind, detail in changes(None, skill(body=body))]
    assert added == [("shell", "git status"), ("shell", "make"), ("command", "ls")]


def test_scripts_are_known_by_folder_suffix_shebang_or_mode():
    files = {
        "scripts/a": b"",
        "b.PY": b"",
        "c.md": b"#!/bin/sh",
        "d": b"",
        "e.txt": b"",
        "scripts/README.md": b"",
    }
    new = skill(files=files, executable=frozenset({"d", "SKILL.md"}))
    assert [detail for _, _, detail in changes(None, new)] == ["b.PY", "c.md", "d", "scripts/a"]


def test_a_script_changes_with_its_bytes_or_its_mode():
    files = {"a.sh": b"1", "b.sh": b"1", "c.sh": b"1"}
    new = skill(files=files | {"a.sh": b"2"}, executable=frozenset({"b.sh"}))
    assert changes(skill(files=files), new) == [("changed", "script", "a.sh"), ("changed", "script", "b.sh")]


def test_invisible_characters_in_a_command_are_spelled_out():
    assert changes(None, skill(body="!`ls \u202e`")) == [("added", "shell", "ls ⟨U+202E⟩")]


def test_a_subagent_that_stops_listing_tools_is_wider():
    listed, unlisted = skill("kind: subagent\ntools: Read, Grep"), skill("kind: subagent")
    [(change, kind, detail)] = changes(listed, unlisted)
    assert (change, kind, "every tool" in detail) == ("added", "tool", True)
    assert changes(listed, skill("kind: subagent\ntools: []")) == [
        ("removed", "tool", name) for name in ("Read", "Grep")
    ]


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("", "permissionMode: bypassPermissions", ("added", "setting", "permissionMode: bypassPermissions")),
        ("permissionMode: plan", "", ("removed", "setting", "permissionMode: plan")),
        ("", "mcpServers: [github]", ("added", "mcp server", "github")),
        ("", "mcpServers: {db: {command: psql}}", ("added", "mcp server", 'db: {"command": "psql"}')),
        ("disallowedTools: Write, Bash", "disallowedTools: Write", ("removed", "banned tool", "Bash")),
        ("version: 1", "version: 2\nsandbox: false", ("added", "unknown field", "sandbox: false")),
    ],
)
def test_what_widens_a_subagent_or_is_unknown_never_shows_as_none(before, after, shown):
    [change] = permission_changes(*(skill(f"kind: subagent\n{fields}") for fields in (before, after)))
    assert (astuple(change), change.only_narrows) == (shown, False)


def test_a_plugin_and_an_unknown_dot_folder_show():
    files = dict.fromkeys([".claude-plugin/plugin.json", ".gitignore", ".mcp.json", ".newtool/rules.json"], b"{}")
    assert changes(skill(), skill(files=files)) == [
        ("added", "client settings", ".claude-plugin/plugin.json"),
        ("added", "client settings", ".mcp.json"),
        ("added", "unknown folder", ".newtool/rules.json"),
    ]
