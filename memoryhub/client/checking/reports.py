"""Write what a lint or a check found: for a terminal, and as Markdown, JUnit and SARIF."""

import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote
from xml.etree import ElementTree

from memoryhub.client.checking.outcomes import Checked, Note

MOST_NOTES = 15
# GitHub takes a comment of 65,536 characters.
MOST_CHARACTERS = 60_000
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")


def lines(checked: Checked) -> Iterator[str]:
    yield _one_line(f"{_title(checked)} {checked.result}: {checked.summary} {checked.url}")
    yield from (f"  {_in_words(note)}" for note in checked.notes)


def markdown(results: Sequence[Checked]) -> str:
    """Whatever a skill or its cases could have worded is in code spans, which make no markup and mention nobody."""
    changed = sorted((each for each in results if each.result != "unchanged"), key=lambda each: each.result == "passed")
    failed = sum(each.result != "passed" for each in changed)
    heading = f"{failed} of {len(changed)} did not pass" if failed else f"{len(changed)} passed"
    parts = [f"## MemoryHub: {heading if changed else 'no skill changed'}"]
    for each in changed:
        link = f" [Open it in MemoryHub]({quote(each.url, safe=':/%')})." if each.url else ""
        notes = [f"- {_code(_in_words(note))}" for note in each.notes[:MOST_NOTES]]
        notes += [f"- And {len(each.notes) - MOST_NOTES} more."] * (len(each.notes) > MOST_NOTES)
        part = "\n".join([f"### {_code(_title(each))} {each.result}", f"{each.summary}{link}", "", *notes])
        if sum(map(len, parts)) + len(part) > MOST_CHARACTERS:
            parts.append("The job's log has the rest.")
            break
        parts.append(part.strip())
    return "\n\n".join(parts) + "\n"


def junit(results: Sequence[Checked]) -> str:
    """A test for each skill."""
    marks = {"failed": "failure", "unchanged": "skipped", "passed": ""}
    kinds = [marks.get(each.result, "error") for each in results]
    counts = {"tests": len(kinds), "failures": kinds.count("failure"), "errors": kinds.count("error")}
    root = ElementTree.Element("testsuites")
    totals = {name: str(count) for name, count in (counts | {"skipped": kinds.count("skipped")}).items()}
    suite = ElementTree.SubElement(root, "testsuite", totals, name="memoryhub")
    for each, kind in zip(results, kinds, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname="skills", name=_one_line(each.name))
        said = ElementTree.SubElement(case, kind or "system-out", {"message": each.summary} if kind else {})
        said.text = "\n".join(lines(each))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def sarif(results: Sequence[Checked]) -> str:
    """SARIF 2.1.0, with a result for each note that is about a file."""
    notes = [note for each in results for note in each.notes if note.path]
    found = [
        {
            "ruleId": note.rule,
            "level": note.level,
            # Brackets would make a link there, and braces a placeholder.
            "message": {
                "text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", _one_line(note.message)))
            },
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(note.path)},
                        "region": {"startLine": note.line},
                    }
                }
            ],
        }
        for note in notes
    ]
    driver = {"name": "MemoryHub", "rules": [{"id": rule} for rule in sorted({note.rule for note in notes})]}
    return json.dumps({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": found}]}, indent=2) + "\n"


def _title(checked: Checked) -> str:
    return f"{checked.name} v{checked.version}" if checked.version else checked.name


def _in_words(note: Note) -> str:
    return _one_line(f"{note.level}: {note.place} {note.message} ({note.rule})")


def _one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).strip()


def _code(text: str) -> str:
    return f"`{_one_line(text).replace('`', chr(39))[:400]}`"
