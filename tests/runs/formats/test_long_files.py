"""A file is read a part at a time, and where the parts end changes nothing."""

import json
import tracemalloc

import pytest

from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid
from memoryhub.lib.files import decoding
from memoryhub.runs.formats import documents
from memoryhub.runs.formats.reading import read_runs

MESSAGES = [{"role": "user", "content": 'Größe 😀 "x" \\ 你好'}, {"role": "assistant", "content": "Done"}]
RUNS = [{"id": str(number), "cost": 1.5e-3, "success": True, "messages": MESSAGES} for number in range(3)]
FILES = {
    "lines": "\n".join(map(json.dumps, RUNS)),
    "array": json.dumps(RUNS, indent=1, ensure_ascii=False),
    "wrapper": json.dumps({"info": {"n": -12345678901234.5}, "simulations": RUNS, "after": None}, indent=1),
    "one run": json.dumps(RUNS[0], ensure_ascii=False),
    "messages": json.dumps(MESSAGES),
    "no comma": json.dumps(RUNS, indent=1).replace("\n },\n {", "\n }\n {", 1),
    "no colon": json.dumps({"info": "a long enough text", "simulations": RUNS}).replace('ons":', 'ons"'),
    "bad word": json.dumps(RUNS[0]) + "\n" + json.dumps(RUNS).replace("true", "ture"),
    "cut short": json.dumps({"trajectories": RUNS}, indent=1)[:-60],
    "NUL": json.dumps(RUNS, indent=1)[:-1] + "\0]",
}


def outcome(data):
    try:
        return list(read_runs(data))
    except Invalid as refusal:
        return refusal.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_small_parts_give_the_same_runs_or_the_same_complaint(name, encoding, monkeypatch):
    data = FILES[name].encode(encoding)
    whole = outcome(data)
    assert isinstance(whole, list) == (name in ("lines", "array", "wrapper", "one run", "messages"))

    for size in (4, 5, 7, 16, 61):
        monkeypatch.setattr(decoding, "PART_BYTES", size)
        monkeypatch.setattr(documents, "LONG_CHARACTERS", size)
        assert outcome(data) == whole


def test_a_bad_byte_in_a_later_part_is_placed_on_its_line(monkeypatch):
    monkeypatch.setattr(decoding, "PART_BYTES", 5)

    with pytest.raises(Invalid, match="Line 7 holds bytes that are not UTF-8"):
        decoding.decode("é你好\nüber 😀\n".encode() * 3 + b"ab\xff\n")


@pytest.mark.parametrize("frame", ["{}", "[{}]", '{{"trajectories": [{}]}}'])
def test_reading_holds_less_than_the_file(frame, monkeypatch):
    monkeypatch.setattr(decoding, "PART_BYTES", 64 * 1024)
    monkeypatch.setattr(documents, "LONG_CHARACTERS", 64 * 1024)
    run = json.dumps({"id": "1", "messages": [{"role": "user", "content": "😀" + "word " * 4000}]}, ensure_ascii=False)
    data = frame.format(("\n" if frame == "{}" else ",").join([run] * 200)).encode()

    tracemalloc.start()
    try:
        count = sum(1 for _ in read_runs(data))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert count == 200
    assert peak < len(data) < 5 * limits.MIB
