"""Input past each limit is refused, by a process that has too little memory and time to take it in."""

import json
import resource
import subprocess
import sys
import zipfile
import zlib
from io import BytesIO
from tarfile import TarInfo

import django
import pytest

from memoryhub.lib import limits
from memoryhub.lib.errors import Refusal, TooLarge
from memoryhub.lib.files.structured import count_values, load_json, load_yaml

SPARE_BYTES = 400 * limits.MIB
# Not a measure of speed: taking any of these in whole would need many times as much.
CPU_SECONDS = 90
HUGE = 512 * limits.MIB


def zip_of_zeros(name):
    with zipfile.ZipFile(stream := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("SKILL.md", "Text")
        with archive.open(name, "w") as member:
            member.writelines([bytes(limits.MIB)] * (HUGE // limits.MIB))
    return stream.getvalue()


def gzip_of_zeros(start=b""):
    """One block, compressed once and repeated."""
    packer = zlib.compressobj(wbits=31)
    head, block = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(limits.MIB)))
    return head + block * (HUGE // limits.MIB)


def attempts():
    from memoryhub.api.base import within_batch_limit
    from memoryhub.api.resources.otlp import _inflated
    from memoryhub.bundles.archives import read_bundles
    from memoryhub.bundles.repositories import read_repository
    from memoryhub.evals.checks.check_types import grade, parse_check
    from memoryhub.evals.formats.case_files import read_cases
    from memoryhub.evals.formats.results.result_files import read_results
    from memoryhub.evals.judges.pair_files import read_pairs
    from memoryhub.evals.specs import parse_case
    from memoryhub.lib.files.workbooks import read_sheets
    from memoryhub.memory.writing.drafts import clean_content
    from memoryhub.memory.writing.importing import read_drafts
    from memoryhub.runs.formats.reading import read_runs
    from memoryhub.runs.formats.traces.otlp import read_otlp
    from tests.lib.files.files import zipped

    bomb, member = zip_of_zeros("xl/workbook.xml"), TarInfo("SKILL.md")
    member.size = HUGE
    run = {"id": "a", "messages": [{"role": "user", "content": "x" * limits.RUN_BYTES}]}
    laughs = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    entry = {"type": "assertion", "source": "user", "scope": "user", "subject": "u"}
    many_files = zipped({"SKILL.md": "Text"} | {str(number): "" for number in range(limits.BUNDLE_FILES)})
    assert not grade([parse_check({"type": "regex", "value": "(a+)+$"})], "a" * 100_000 + "!")[0].passed
    # Each is under the limit for one value.
    large = b"[%s{}]" % (b"{}," * 550_000)
    pair = b'{"input": "a", "first": "b", "second": "c", "winner": "first", "x": %s}\n' % large
    return {
        "large cases": lambda: read_cases("a.jsonl", b'{"input": "a", "x": %s}\n' % large * 20),
        "large results": lambda: read_results(b'{"x": %s}\n' % large * 20),
        "large pairs": lambda: read_pairs("a.jsonl", pair * 20),
        "large entries": lambda: read_drafts(b'{"content": "a", "x": %s}\n' % large * 20, entry),
        "cells": lambda: read_cases("a.csv", b"input,b\n" + b"ab," * 10_000_000),
        "messages in protobuf": lambda: read_otlp(b"\n\0" * 10_000_000, is_json=False),
        "a bundle's files": lambda: read_bundles("a.zip", many_files),
        "a bundle's bytes, as a zip": lambda: read_bundles("a.zip", bomb),
        "a bundle's bytes, as a tar": lambda: read_bundles("a.tar.gz", gzip_of_zeros(member.tobuf())),
        "a repository": lambda: read_repository("a.zip", bomb),
        "a workbook": lambda: read_sheets(bomb),
        "results": lambda: read_results(bomb),
        "an upload, once inflated": lambda: _inflated(gzip_of_zeros(), "gzip"),
        "a run": lambda: list(read_runs(json.dumps(run).encode())),
        "values in a run": lambda: list(read_runs(b'{"messages": [' + b"{}," * 10_000_000 + b"{}]}")),
        "values in JSON": lambda: load_json("[" + "{}," * 10_000_000 + "{}]"),
        "an entry": lambda: clean_content("x" * (limits.MEMORY_BYTES + 1)),
        "entries": lambda: read_drafts(b'{"content": "Likes tea"}\n' * 1_000_000, entry),
        "a batch": lambda: within_batch_limit([0] * (limits.BATCH_ITEMS + 1)),
        "a case": lambda: parse_case({"input": "x" * (limits.CASE_BYTES + 1)}),
        "cases": lambda: read_cases("a.csv", b"input\n" + b"Hi\n" * 5_000_000),
        "nesting in JSON": lambda: load_json("[" * 10_000_000),
        "nesting in YAML": lambda: load_yaml("- " * 1_000_000),
        "aliases in YAML": lambda: load_yaml(laughs),
    }


def try_each():
    import psutil

    django.setup()
    tries, answers = attempts(), {}
    resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + SPARE_BYTES] * 2)
    resource.setrlimit(resource.RLIMIT_CPU, [CPU_SECONDS] * 2)
    for name, attempt in tries.items():
        try:
            answers[name] = attempt() and "accepted"
        except (Refusal, MemoryError) as error:
            answers[name] = type(error).__name__
    print(json.dumps(answers))


@pytest.mark.stack
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on address space.")
def test_input_past_each_limit_is_refused_under_a_memory_cap():
    program = "from tests.test_limits import try_each; try_each()"

    answers = json.loads(subprocess.check_output([sys.executable, "-c", program]))

    assert answers == dict.fromkeys(answers, "TooLarge")


def test_commas_and_brackets_in_a_text_are_not_values(monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUES", 2)

    assert load_json(r'["a,b,[{", "\",,,"]') == ["a,b,[{", '",,,']
    with pytest.raises(TooLarge, match="more than 2 values"):
        load_json("[1, 2, 3]")


@pytest.mark.parametrize("part", range(1, 8))
def test_values_are_counted_across_the_parts_of_a_long_text(monkeypatch, part):
    monkeypatch.setattr(limits, "MIB", part)

    assert count_values(json.dumps(["a,\\", '",[', '\\\\",', {"{": 1}])) == 5


def test_values_in_yaml_are_limited_too(monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUES", 3)

    assert load_yaml("[a, b]") == ["a", "b"]
    with pytest.raises(TooLarge, match="more than 3 values"):
        load_yaml("[a, b, c]")
