"""Train the reader's adapter on the model-written examples beside this file. It takes about an hour on one core.

python -P benchmarks/reader/train.py memoryhub/llm/builtin/reader.safetensors    # with torch and transformers

A line of `answers.tsv` is two queries on a near topic, each followed by the entry that answers it. A line of
`updates.tsv` is an entry, a later one that replaces it, and a later one that can be true beside it.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE, REVISION = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", "1427fd652930e4ba29e8149678df786c240d8825"
RANK, EPOCHS, RATE, WARM_UP, GROUPS_A_BATCH = 8, 3, 2e-3, 40, 8
ANSWERS, REPLACES = 0, 1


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


def groups() -> Iterator[list[Example]]:
    """Examples two by two, of which the first is right and the second wrong."""
    answers, updates, by_opening = lines("answers.tsv"), lines("updates.tsv"), defaultdict(list)
    for entry in [*(line[1] for line in answers), *(entry for line in updates for entry in line)]:
        by_opening[entry[:2]].append(entry)

    def unrelated(entry: str) -> str:
        """In the same voice, as the other entries of one subject are."""
        return random.choice(alike if len(alike := by_opening[entry[:2]]) > 30 else [*alike, *random.choice(updates)])

    def two(first: str, right: str, wrong: str, task: int) -> list[Example]:
        return [Example(first, right, task, 1), Example(first, wrong, task, 0)]

    for query, entry, other_query, other in answers:
        wrong = unrelated(entry) if random.random() < 0.3 else entry
        yield two(query, entry, other, ANSWERS) + two(other_query, other, wrong, ANSWERS)
    for earlier, replacing, beside in updates:
        more = two(earlier, replacing, unrelated(earlier), REPLACES) if random.random() < 0.5 else []
        yield two(earlier, replacing, beside, REPLACES) + more


def batches(tokenizer: Any) -> list[list[Example]]:
    """Groups of a length go together, since a batch is padded to its longest."""

    def length(group: list[Example]) -> float:
        return max(len(tokenizer.tokenize(each.first + each.second)) for each in group) + random.random()

    ordered = sorted(groups(), key=length)
    starts = range(0, len(ordered), GROUPS_A_BATCH)
    made = [[each for group in ordered[start : start + GROUPS_A_BATCH] for each in group] for start in starts]
    return random.sample(made, len(made))


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(BASE, revision=REVISION), reader()
    trained = {name: values for name, values in model.named_parameters() if values.requires_grad}
    epochs = [batches(tokenizer) for _ in range(EPOCHS)]
    optimizer, steps = torch.optim.AdamW(trained.values(), RATE), sum(map(len, epochs))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / WARM_UP, 1 - step / steps))
    for number, epoch in enumerate(epochs, start=1):
        for batch in epoch:
            firsts, seconds, tasks, labels = map(list, zip(*batch, strict=True))
            logits = model(**tokenizer(firsts, seconds, padding=True, return_tensors="pt")).logits
            logits = logits[range(len(batch)), tasks]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels).float())
            loss += 0.5 * torch.nn.functional.softplus(logits[1::2] - logits[::2]).mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained.values(), 1)
            optimizer.step()
            schedule.step()
        save_file({name.removeprefix("roberta."): values.half() for name, values in trained.items()}, sys.argv[1])
        print(f"Epoch {number} of {EPOCHS} is saved.", flush=True)


if __name__ == "__main__":
    main()
