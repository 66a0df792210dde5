"""Real skills from several publishers."""

import csv

import pytest

from memoryhub.bundles.archives import read_bundles, write_zip
from memoryhub.bundles.diff import diff_bundles
from memoryhub.bundles.manifest import read_manifest, suggested_name
from memoryhub.bundles.scanning import find_secrets
from memoryhub.bundles.security import scan
from tests.bundles.samples import tar_of, zip_of

PROBLEM_FOR_VERDICT = {
    "Description exceeds": "long_description",
    "Unexpected fields": "unknown_fields",
    "Invalid YAML": "yaml_style",
}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def bundles(corpus):
    """Each publisher's folder, uploaded as one zip."""
    found = {
        f"{publisher.name}/{bundle.folder}": bundle
        for publisher in (corpus / "skills").iterdir()
        if publisher.is_dir()
        for bundle in read_bundles("skills.zip", zip_of(files_in(publisher)))
    }
    assert len(found) == 99
    return found


def test_every_skill_comes_back_byte_for_byte(corpus, bundles):
    for path, bundle in bundles.items():
        [downloaded] = read_bundles("skill.zip", write_zip(bundle.folder, bundle))
        assert downloaded.files == files_in(corpus / "skills" / path)


def test_a_tar_of_all_publishers_holds_the_same_skills(corpus, bundles):
    from_tar = read_bundles("all.tar.gz", tar_of(files_in(corpus / "skills")))
    assert sorted(bundle.digest for bundle in from_tar) == sorted(bundle.digest for bundle in bundles.values())


def test_problems_agree_with_the_reference_validator_and_block_nothing(corpus, bundles):
    with (corpus / "skills/reference-verdicts.tsv").open(encoding="utf-8", newline="") as file:
        verdicts = {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}
    for path, bundle in bundles.items():
        verdict, manifest = verdicts[f"{path}/SKILL.md"], read_manifest(bundle)
        codes = {problem.code for problem in manifest.problems}
        assert bool(codes) == (verdict["valid"] == "false"), path
        assert codes >= {code for words, code in PROBLEM_FOR_VERDICT.items() if words in verdict["errors"]}
        assert not any(problem.blocking for problem in manifest.problems), path
        assert suggested_name(bundle, manifest) == bundle.folder


def test_no_skill_is_taken_to_hold_a_secret(bundles):
    assert [path for path, bundle in bundles.items() if find_secrets(bundle)] == []


def test_every_skill_is_small_enough_to_show_in_full(bundles):
    assert {file.note for bundle in bundles.values() for file in diff_bundles(None, bundle)} == {""}


def test_at_most_one_in_ten_has_a_security_finding_that_needs_a_reviewer(bundles):
    flagged = [path for path, bundle in bundles.items() if any(each.severity != "low" for each in scan(bundle))]

    assert len(flagged) <= len(bundles) / 10, flagged
