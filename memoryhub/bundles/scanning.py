"""Look through a bundle for what it must not hold: credentials and holdout inputs."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from memoryhub.bundles.bundle import Bundle, text_of_file
from memoryhub.harness.folding import fold
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.redaction.secrets import locate_secrets

MAX_FINDINGS = 100
QUOTATION_BYTES = 20

# An automaton takes tens of bytes for each character of its patterns.
_BATCH_CHARACTERS = 1_000_000
_JSON_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}|(?!))++')


@dataclass(frozen=True)
class Finding:
    """Where a credential is. It is shown and stored, so it never holds the credential."""

    path: str
    line: int
    kind: str


def find_secrets(bundle: Bundle) -> list[Finding]:
    """The first `MAX_FINDINGS` live credentials, in text and binary files alike."""
    findings = (finding for path, data in bundle.files.items() for finding in _secrets_in(path, data))
    return list(islice(findings, MAX_FINDINGS))


def count_quoted(bundle: Bundle, texts: Iterable[str]) -> int:
    """How many of the texts the bundle quotes in full, whatever the case, width or spacing."""
    content = "\0".join(fold(reading) for data in bundle.files.values() for reading in _readings(data))
    wanted = Counter(
        text
        for text in map(fold, map(storable, texts))
        if len(text) <= len(content) and len(text.encode()) >= QUOTATION_BYTES
    )
    return sum(wanted[text] for batch in _batches(wanted) for text in _occurring(batch, content))


def _secrets_in(path: str, data: bytes) -> Iterator[Finding]:
    # Byte by byte too, since a file that is taken for UTF-16 may be none.
    return iter([*_secrets_in_text(path, data.decode("latin-1"))] or _secrets_in_text(path, text_of_file(data) or ""))


def _secrets_in_text(path: str, text: str) -> Iterator[Finding]:
    line, counted = 1, 0
    for secret in locate_secrets(text):
        line += text.count("\n", counted, secret.start)
        counted = secret.start
        yield Finding(path, line, secret.kind)


def _readings(data: bytes) -> set[str]:
    """A text file as it stands, and with any JSON escapes resolved."""
    text = text_of_file(data) or ""
    return {text, storable(_JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))}


def _batches(texts: Iterable[str]) -> Iterator[set[str]]:
    batch: set[str] = set()
    size = 0
    for text in texts:
        batch.add(text)
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = set(), 0
    yield batch


def _occurring(texts: set[str], content: str) -> Iterator[str]:
    # Listing overlapping matches can take more memory than there is. So list those that do not
    # overlap, and look again for any that they covered.
    while patterns := list(texts):
        automaton = AhoCorasick(patterns, MatchKind.LeftmostLongest, implementation=Implementation.ContiguousNFA)
        found = {patterns[index] for index, _, _ in automaton.find_matches_as_indexes(content)}
        if not found:
            return
        yield from found
        texts = texts - found
