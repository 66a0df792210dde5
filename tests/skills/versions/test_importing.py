import io
import tarfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.placement import read_placement
from memoryhub.bundles.repositories import read_repository
from memoryhub.lib.errors import Invalid
from skills.models import Version
from tests.skills.components import component_md, zip_of

REPOSITORY = {
    "AGENTS.md": "# Shop\nRun the tests.\n",
    "CLAUDE.md": "@AGENTS.md\n",
    "api/AGENTS.md": "Version every route.",
    "api/CLAUDE.md": "Version every route.\n",
    "api/.cursor/rules/sql.mdc": "---\nglobs: *.sql\n---\nNo stars.",
    "app/[id]/CLAUDE.md": "@AGENTS.md\nMind the id.",
    ".cursorrules": "Be kind.",
    ".cursor/rules/core.mdc": "---\ndescription:\nglobs: *.py\nalwaysApply: true\n---\nSmall steps.",
    ".cursor/rules/ts.mdc": "---\ndescription: Use when: typing\nglobs: **/*.{ts,tsx},*.js\n---\nNo any.",
    ".cursor/rules/db/migrate.mdc": "---\ndescription: Migrations\nglobs:\nalwaysApply: false\n---\nOne a change.",
    ".cursor/rules/release.mdc": "Tag it.",
    ".cursor/rules/empty.mdc": "---\nalwaysApply: true\n---\n",
    ".cursor/rules/README.txt": "Our rules.",
    ".claude/rules/css.md": "---\npaths:\n  - '**/*.css'\n---\nUse tokens.",
    ".claude/agents/checker.md": "---\nname: Checker\ndescription: Use when: done\ntools: Read, Grep\n---\nCheck it.",
    ".claude/skills/refunds/SKILL.md": component_md("refunds"),
    ".claude/skills/refunds/AGENTS.md": "Part of the skill.",
    "skills/refunds/SKILL.md": component_md("refunds", body="Another."),
    "node_modules/left-pad/AGENTS.md": "Not ours.",
    "src/main.py": "print()",
}


def summary(data):
    """For each source: its name, kind, trigger and paths, or why it was skipped."""
    found = {}
    for part in read_repository("repository", data):
        if part.bundle:
            placement = read_placement(part.bundle, manifest := read_manifest(part.bundle))
            assert not any(problem.blocking for problem in manifest.problems)
            found[part.source] = (manifest.name, placement.kind, placement.trigger, *placement.paths)
        else:
            found[part.source] = part.skipped
    return found


def test_each_tools_files_get_the_trigger_that_they_had_there():
    found = summary(zip_of(REPOSITORY, links=["docs/CLAUDE.md", "latest"]))
    assert {source: made for source, made in found.items() if isinstance(made, tuple)} == {
        "AGENTS.md": ("agents-md", "system_prompt", "always"),
        "api/AGENTS.md": ("agents-md-api", "system_prompt", "files", "api/**"),
        "api/.cursor/rules/sql.mdc": ("cursor-api-sql", "system_prompt", "files", "api/**/*.sql"),
        "app/[id]/CLAUDE.md": ("claude-md-app-id", "system_prompt", "files", "app/[[]id]/**"),
        ".cursorrules": ("cursorrules", "system_prompt", "always"),
        ".cursor/rules/core.mdc": ("cursor-core", "system_prompt", "always"),
        ".cursor/rules/ts.mdc": ("cursor-ts", "system_prompt", "files", "**/*.ts", "**/*.tsx", "*.js"),
        ".cursor/rules/db/migrate.mdc": ("cursor-db-migrate", "system_prompt", "request"),
        ".cursor/rules/release.mdc": ("cursor-release", "system_prompt", "manual"),
        ".claude/rules/css.md": ("claude-css", "system_prompt", "files", "**/*.css"),
        ".claude/agents/checker.md": ("checker", "subagent", "request"),
        ".claude/skills/refunds/": ("refunds", "skill", "request"),
        "skills/refunds/": ("refunds", "skill", "request"),
    }
    for source, why in {
        "CLAUDE.md": "only points to AGENTS.md",
        "api/CLAUDE.md": "same text as 'api/AGENTS.md'",
        "docs/CLAUDE.md": "is a link",
        ".cursor/rules/empty.mdc": "no instructions",
        ".cursor/rules/README.txt": "Only .mdc",
        "node_modules/left-pad/AGENTS.md": "dependency",
    }.items():
        assert why in found[source]


def test_a_wrapped_tar_from_windows_gives_the_same_bundles():
    buffer = io.BytesIO()
    loose = {path: text for path, text in REPOSITORY.items() if "refunds" not in path}
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in loose.items():
            info, data = tarfile.TarInfo(f"shop-main/{path}"), text.replace("\n", "\r\n").encode("utf-16")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    assert read_repository("a", buffer.getvalue()) == read_repository("b", zip_of(loose))


@pytest.mark.parametrize("globs", ["*.a, *.b", '"*.a", "*.b"', "[*.a, *.b]", '["*.a", "*.b"]', "\n  - *.a\n  - *.b"])
def test_globs_are_read_however_they_are_written(globs):
    (made,) = summary(zip_of({".cursor/rules/r.mdc": f"---\nglobs: {globs}\n---\nText."})).values()
    assert made[2:] == ("files", "*.a", "*.b")


def test_names_that_are_not_ascii_stay_apart():
    found = summary(zip_of({".cursor/rules/退货.mdc": "一", ".cursor/rules/发货.mdc": "二"}))
    assert len({name for name, *_ in found.values()}) == 2


def test_a_repository_with_nothing_for_agents_is_refused():
    with pytest.raises(Invalid, match="holds no AGENTS"):
        read_repository("r.zip", zip_of({"main.py": "print()"}))


def test_importing_again_makes_drafts_only_of_what_changed(team):
    page = (web := team.web(team.author)).post(
        "/p/default/harness/import/", {"upload": SimpleUploadedFile("r.zip", zip_of(REPOSITORY))}
    )
    assert "has the name “refunds” already" in page.text
    assert "12 new drafts" in web.post("/p/default/harness/import/", page.context["form"].initial).text
    changed = SimpleUploadedFile("r.zip", zip_of(REPOSITORY | {"AGENTS.md": "Run them twice."}))
    parts = team.api(team.author).post("harness/import/", {"file": changed}, format="multipart").json()["parts"]
    assert [(part["source"], part["version"]["number"]) for part in parts if part["version"]] == [("AGENTS.md", 2)]
    assert set(Version.objects.values_list("state", flat=True)) == {"draft"}
