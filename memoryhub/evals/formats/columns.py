"""Work out which column of a table, or field of a JSON record, holds what."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from memoryhub.evals.formats.drafts import listed
from memoryhub.evals.specs import Role
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import Invalid
from memoryhub.lib.files.structured import as_text

# Names as `plain_name` spells them, the likeliest first.
INPUT = (
    *("input", "question", "prompt", "query", "text", "instruction", "request", "utterance", "message"),
    *("task", "problem", "userinput", "usermessage", "输入", "问题", "提问"),
)
# Names that mean a reference answer wherever they stand.
REFERENCE = (
    *("expected", "expectedoutput", "expectedanswer", "expectedresponse", "expectedresult", "reference"),
    *("referenceanswer", "groundtruth", "correctanswer", "ideal", "idealanswer", "gold", "answer"),
    *("answers", "acceptedanswers", "expectedanswers", "correctanswers", "goldenanswers"),
    *("期望输出", "预期输出", "参考答案", "标准答案", "答案"),
    *(
        whose + what
        for whose in ("expected", "reference", "ideal", "correct", "gold", "golden", "groundtruth")
        for what in ("answer", "output", "outputs", "response", "reply")
    ),
)
EXPECTED = (
    *REFERENCE,
    *("label", "target", "targets", "output", "response", "completion", "intent", "回答", "输出", "标签", "outputs"),
)
TAGS = ("tags", "tag", "category", "categories", "subcategory", "分类", "类别", "标签")
ID = ("id", "caseid", "testid", "编号")
# How other tools, and people, name what an answer must satisfy.
_CHECK = re.compile(
    r"assert|expect|must|mandatory|should|forbid|bann?ed|prohibit|disallow|grader|scorer|evaluators|validator|regex"
    r"|(?:answer|response|output)(?:must|should|(?:not)?contains)|key(?:terms|points|facts)$"
    r"|(?:not)?i?contains|required(?:words|keywords|phrases|terms|facts|tools)|checks?(?:ofeverycase)?$|checklist|trajectory$"
    r"|.*(?:rubric|criteri|assertion|断言|评分标准|评分要点|检查项|验收|必须|禁止|不得|不应|不能|期望|预期)"
)
_YES, _NO = ("true", "yes", "1", "1.0", "是"), ("false", "no", "0", "0.0", "否")
_KNOWN = {*INPUT, *EXPECTED, *ID, *TAGS, "key", "role", "messages", "checks", "shouldtrigger"}


@dataclass(frozen=True)
class ImportOptions:
    """A person's choices for importing cases. The columns override the guess; an `expected_column` of "" means none.

    `expected_as` is a check type to make from the reference answer, for cases that have no code check.
    """

    input_column: str | None = None
    expected_column: str | None = None
    expected_as: str | None = None
    # The files of the bundle that it came in, which its cases may name.
    beside: Mapping[str, bytes] = field(default_factory=dict)


class UnknownColumns(Invalid):
    """The input column cannot be guessed. A person can choose it from `columns`."""

    def __init__(self, message: str, *, columns: list[str]) -> None:
        super().__init__(message, code="unknown_columns")
        self.columns = columns


def plain_name(name: str) -> str:
    """A name in lower case with no separators, so that `Expected Output` and `expectedOutput` are the same."""
    return re.sub(r"[\W_]+", "", fold(name))


def is_known_column(name: str) -> bool:
    return plain_name(name) in _KNOWN or name.startswith("__")


def names_a_check(name: str) -> bool:
    """Whether a column of this name holds something that could fail an answer. A reference answer could not."""
    return plain_name(name) not in REFERENCE and _CHECK.match(plain_name(name)) is not None


def find(columns: Iterable[str], *names: str) -> str | None:
    """The column whose `plain_name` is the earliest of these names, if any."""
    spelled = {plain_name(column): column for column in reversed(list(columns))}
    return next((spelled[name] for name in names if name in spelled), None)


def yes_or_no(value: object, name: str) -> bool | None:
    """Read the cell of the column `name` as true or false. None if it is blank; any other word raises `Invalid`."""
    if not (word := fold(as_text(value))):
        return None
    if word not in _YES + _NO:
        raise Invalid(f"Write true or false for {name}, not {listed([word])}.")
    return word in _YES


def chosen_column(name: str, columns: list[str]) -> str:
    """The column that a person asked for by name, in any letter case. Raises `UnknownColumns` if there is none."""
    if column := next((column for column in columns if fold(column) == fold(name)), None):
        return column
    raise UnknownColumns(f"There is no column {listed([name])}. Choose from {listed(columns)}.", columns=columns)


def input_column(columns: list[str], options: ImportOptions) -> str:
    """The column that holds each case's input: the chosen one, or else the only one with a likely name."""
    if options.input_column:
        return chosen_column(options.input_column, columns)
    candidates = [column for column in columns if plain_name(column) in INPUT]
    if len(candidates) > 1:
        raise UnknownColumns(
            f"Each of {listed(candidates)} could be the input. Choose one, or join them in one column.", columns=columns
        )
    if column := find(columns, *INPUT, "messages", "inputs"):
        return column
    raise UnknownColumns(
        f"None of the columns {listed(columns)} is known as the input. Choose one, or name it 'input'.", columns=columns
    )


def role_column(columns: list[str], rows: Iterable[Mapping[str, object]]) -> str | None:
    """The `role` column, unless it holds only words that are no case's role, such as the asker's job."""
    column = find(columns, "role")
    words = {fold(as_text(row.get(column or ""))) for row in rows} - {""}
    return None if words and words.isdisjoint(Role) else column


def expected_column(
    columns: list[str], options: ImportOptions, *, input: str | None, names: tuple[str, ...] = EXPECTED
) -> str | None:
    """The column that holds the reference answer, if any: the chosen one, or else the first of `names`."""
    if options.expected_column is None:
        return find((column for column in columns if column != input), *names)
    column = chosen_column(options.expected_column, columns) if options.expected_column else None
    if column is not None and column == input:
        raise UnknownColumns(
            f"{listed([column])} cannot be both the input and the reference answer. Choose another.", columns=columns
        )
    return column
