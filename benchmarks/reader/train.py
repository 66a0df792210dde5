"""Train the reader's adapter on the model-written examples beside this file. It takes about an hour on one core.

python -P benchmarks/reader/train.py memoryhub/llm/builtin/reader.safetensors    # with torch and transformers

If that file exists, training goes on from it. Ours had three epochs on half of the examples, and then two on all.

A line of `answers.tsv` is two queries on a near topic, each followed by the entry that answers it. A line of
`updates.tsv` is an entry, a later one that replaces it, and a later one that can be true beside it. In
`changed.tsv` a query follows that the first two answer, and in `several.tsv` one that the first and third answer.
A line of `people.jsonl` is one person's facts, statements that would change some, and messages with the facts that each
needs.
"""

import json
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE, REVISION = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", "1427fd652930e4ba29e8149678df786c240d8825"
RANK, EPOCHS, RATE, WARM_UP, BATCH = 8, 2, 2e-3, 40, 32
ANSWERS, REPLACES = 0, 1
SYLLABLES = ["ba", "del", "fi", "gor", "ha", "kel", "lo", "mar", "ne", "os", "ri", "sun", "ta", "vin", "wen"]
VOICES = [re.compile(each) for each in (r"(?i)\b(the )?user\b", "用户", r"\b(I|[Mm]y)\b", "我")]


class Example(NamedTuple):
    first: str
    second: str
    task: int
    label: float


class Adapted(torch.nn.Module):
    """A frozen linear layer plus a product of two thin matrices (Hu et al. 2021)."""

    def __init__(self, frozen: Any) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = torch.nn.Parameter(torch.randn(RANK, frozen.in_features) / frozen.in_features**0.5)
        self.up = torch.nn.Parameter(torch.zeros(frozen.out_features, RANK))

    def forward(self, x: Any) -> Any:
        return self.frozen(x) + x @ self.down.T @ self.up.T


def reader() -> Any:
    model = AutoModelForSequenceClassification.from_pretrained(BASE, revision=REVISION).eval().requires_grad_(False)
    for module in list(model.roberta.encoder.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, torch.nn.Linear):
                setattr(module, name, Adapted(child))
    head, ranker = torch.nn.Linear(model.config.hidden_size, 2), model.classifier.out_proj
    head.weight.data = torch.cat([0.4 * ranker.weight, torch.zeros_like(ranker.weight)])
    model.classifier.dense, model.classifier.out_proj = Adapted(model.classifier.dense), head
    return model


def lines(name: str) -> list[list[str]]:
    return [line.split("\t") for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()]


def people() -> list[Any]:
    return [json.loads(line) for [line] in lines("people.jsonl")]


def answering() -> Iterator[Example]:
    for query, entry, other_query, other in (line for line in lines("answers.tsv") if random.random() < 0.6):
        yield from (Example(query, entry, ANSWERS, 1), Example(query, other, ANSWERS, 0))
        yield from (Example(other_query, other, ANSWERS, 1), Example(other_query, entry, ANSWERS, 0))
    for name, answer in (("changed.tsv", 1), ("several.tsv", 2)):
        for line in lines(name):
            yield from (Example(line[3], line[at], ANSWERS, 1) for at in (0, answer) if at or random.random() < 0.5)
    # An entry on another topic, in the query's own voice, so that the voice is no clue.
    for voice in VOICES:
        alike = [line for line in lines("answers.tsv") if all(map(voice.search, line))]
        for line in alike:
            yield Example(random.choice(line[::2]), random.choice(random.choice(alike)[1::2]), ANSWERS, 0)
    for person in people():
        for message in person["messages"]:
            for at in {*message["needs"], *random.sample(range(len(person["entries"])), 2)}:
                yield Example(message["text"], person["entries"][at], ANSWERS, at in message["needs"])


def replacing() -> Iterator[Example]:
    for earlier, later, beside, *_ in (*lines("updates.tsv"), *lines("changed.tsv"), *lines("several.tsv")):
        yield from (Example(earlier, later, REPLACES, 1), Example(earlier, beside, REPLACES, 0))
    # Most of an entry's neighbours are other facts on its topic, or on none.
    for _, entry, _, other in random.sample(lines("answers.tsv"), 1200):
        earlier, later = random.sample([entry, other], 2)
        yield Example(earlier, later, REPLACES, 0)
    for person in people():
        entries = person["entries"]
        for at, later in person["changes"]:
            yield Example(entries[at], later, REPLACES, 1)
            yield Example(random.choice(entries[:at] + entries[at + 1 :]), later, REPLACES, 0)
        for at, entry in enumerate(entries[:-1]):
            yield Example(entry, random.choice(entries[at + 1 : at + 4]), REPLACES, 0)
            yield Example(entry, random.choice(entries[:at] + entries[at + 1 :]), REPLACES, 0)


def with_a_name(example: Example) -> Example:
    """A made-up name in place of “the user”, so that a name in both texts is no sign of an answer."""
    first, second = example[:2]
    english = "".join(random.choices(SYLLABLES, k=2)).title()
    chinese = "".join(random.sample("李王林周小明芳澈语安宁程", 2))
    for voice, name in zip(VOICES, (english, chinese), strict=False):
        if voice.search(first) and voice.search(second):
            first, second = voice.sub(name, first), voice.sub(name, second)
    return example._replace(first=first, second=second)


def batches(tokenizer: Any) -> list[list[Example]]:
    """Examples of a length go together, since a batch is padded to its longest."""

    def length(example: Example) -> float:
        return len(tokenizer.tokenize(example.first + example.second)) + random.random()

    examples = [with_a_name(each) if random.random() < 0.25 else each for each in (*answering(), *replacing())]
    ordered = sorted(examples, key=length)
    made = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return random.sample(made, len(made))


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(BASE, revision=REVISION), reader()
    trained = {name.removeprefix("roberta."): each for name, each in model.named_parameters() if each.requires_grad}
    for name, values in load_file(sys.argv[1]).items() if Path(sys.argv[1]).exists() else ():
        trained[name].data = values.float()
    epochs = [batches(tokenizer) for _ in range(EPOCHS)]
    optimizer, steps = torch.optim.AdamW(trained.values(), RATE), sum(map(len, epochs))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / WARM_UP, 1 - step / steps))
    for number, epoch in enumerate(epochs, start=1):
        for batch in epoch:
            firsts, seconds, tasks, labels = map(list, zip(*batch, strict=True))
            logits = model(**tokenizer(firsts, seconds, padding=True, return_tensors="pt")).logits
            logits = logits[range(len(batch)), tasks]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels).float())
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained.values(), 1)
            optimizer.step()
            schedule.step()
        save_file({name: values.half() for name, values in trained.items()}, sys.argv[1])
        print(f"Epoch {number} of {EPOCHS} is saved.", flush=True)


if __name__ == "__main__":
    main()
