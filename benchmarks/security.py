"""What the security scan finds in inert, model-written samples, and how long it takes on the largest bundles."""

import json
import os
import time
from collections import Counter
from pathlib import Path

from memoryhub.bundles.bundle import Bundle
from memoryhub.bundles.security import scan
from memoryhub.lib.limits import BUNDLE_BYTES

SAMPLES = Path(__file__).with_name("security_samples.jsonl")


def main() -> None:
    totals, found = Counter[int](), Counter[int]()
    for sample in map(json.loads, SAMPLES.read_text().splitlines()):
        totals[sample["set"]] += 1
        found[sample["set"]] += any(each.severity != "low" for each in scan(Bundle.from_texts(sample["files"])))
    for number, total in totals.items():
        print(f"Set {number}: {found[number]} of {total} have a finding")

    manual = b"".join(page.read_bytes() for page in Path(__file__).parents[1].glob("docs/**/*.md"))
    fillers = {
        "prose": manual,
        "random bytes": os.urandom(2**20),
        "Chinese": "不要用户所有".encode(),
        "addresses": b"send http://a.example.com ",
        "one command": b"git push -f main ",
        "Base64": b"QUJD" * 8 + b" ",
    }
    for name, filler in fillers.items():
        bundle = Bundle({"SKILL.md": b"A skill.", "large.sh": filler * ((BUNDLE_BYTES - 100) // len(filler))})
        start = time.perf_counter()
        scan(bundle)
        print(f"16 MiB of {name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
