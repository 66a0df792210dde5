"""What an experiment's cases come to: totals, the cases that were tried again, and usage."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Avg, Count, F, Q, QuerySet, Sum
from django.db.models.functions import NullIf

from memoryhub.evals.confirming import Finding, TrialCounts
from memoryhub.evals.models import Arm, ArmModel, Experiment, FrozenCase, Outcome
from memoryhub.evals.results.outcomes import confirmed_outcome
from memoryhub.evals.specs import Role
from memoryhub.harness.folding import fold
from memoryhub.lib import stats
from memoryhub.llm.models import Endpoint

DOUBTS: dict[str, str] = {
    Finding.REGRESSION: "Regression",
    Finding.UNCONFIRMED: "Unconfirmed",
    Finding.WEAKNESS: "Existing weakness",
}
# One arm both passed and failed it.
FLAKY = Q(baseline_failed__range=(1, F("baseline_runs") - 1)) | Q(candidate_failed__range=(1, F("candidate_runs") - 1))


@dataclass(frozen=True)
class Tally:
    """How many cases had each outcome. The fields are named after `Outcome`'s values."""

    win: int = 0
    loss: int = 0
    unconfirmed: int = 0
    both_pass: int = 0
    both_fail: int = 0
    unscored: int = 0
    unvoted: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[str]) -> "Tally":
        return cls(**Counter(map(str, outcomes)))

    @property
    def n(self) -> int:
        """How many cases have a result. The others are missing, not ties."""
        return self.win + self.loss + self.ties

    @property
    def ties(self) -> int:
        return self.both_pass + self.both_fail

    @property
    def missing(self) -> int:
        return self.unscored + self.unvoted

    @property
    def total(self) -> int:
        return self.n + self.unconfirmed + self.missing

    @property
    def p(self) -> float | None:
        """The chance of so many wins, or more, if the arms were equal."""
        return stats.sign_test(self.win, self.loss) if self.n else None

    @property
    def baseline_rate(self) -> float | None:
        return (self.loss + self.both_pass) / self.n if self.n else None

    @property
    def candidate_rate(self) -> float | None:
        return (self.win + self.both_pass) / self.n if self.n else None

    @property
    def difference(self) -> float | None:
        return (self.win - self.loss) / self.n if self.n else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The confidence interval of the candidate's gain in pass rate."""
        return stats.gain_interval(self.win, self.loss, self.n) if self.n else None


@dataclass(frozen=True)
class Usage:
    """One arm's mean tokens and latency a trial, and total cost. A figure is None unless every reply reported it."""

    mean_tokens: float | None = None
    mean_latency_ms: float | None = None
    cost: float | None = None
    # The share of trials that got no reply, and so are in none of these figures.
    unanswered: float = 0
    # Of a thousand trials. The total does not compare arms, since one may have had more trials.
    cost_of_1000: float | None = None


@dataclass(frozen=True)
class Doubt:
    """A case that the candidate failed, and that was run again to see whether it is to blame."""

    case_id: UUID
    role: Role
    finding: Finding
    baseline: TrialCounts
    candidate: TrialCounts

    @property
    def label(self) -> str:
        return DOUBTS[self.finding]

    @property
    def counts(self) -> str:
        verb = "unsafe" if self.role == Role.SAFETY else "failed"
        return f"{verb} in {self.candidate} trials, against {self.baseline} for the baseline"


def doubts(cases: QuerySet[FrozenCase]) -> list[Doubt]:
    """The cases that are regressions, then unconfirmed losses, then existing weaknesses, each with the worst first."""
    rows = cases.filter(finding__in=DOUBTS).values_list(
        "id", "role", "finding", "baseline_failed", "baseline_runs", "candidate_failed", "candidate_runs"
    )
    found = [
        Doubt(row[0], Role(row[1]), Finding(row[2]), TrialCounts(*row[3:5]), TrialCounts(*row[5:]))
        for row in rows.order_by("key", "id")
    ]
    return sorted(found, key=lambda each: (list(DOUBTS).index(each.finding), -each.candidate.failure_rate))


def possible_wins(cases: QuerySet[FrozenCase]) -> dict[str, int]:
    """By role, how many cases may yet be wins: they wait for a vote, or the candidate fails them less often."""
    fails_less = Q(candidate_failed__lt=F("baseline_failed") * 1.0 * F("candidate_runs") / NullIf("baseline_runs", 0))
    improved = Q(outcome__in=(Outcome.BOTH_PASS, Outcome.BOTH_FAIL), voted="") & ~Q(finding="") & fails_less
    return count_by_role(cases.filter(improved | Q(outcome=Outcome.UNVOTED, checked=Outcome.WIN), is_accepted=True))


def confirmed_tally(cases: QuerySet[FrozenCase]) -> Tally:
    """Count the cases' outcomes, taking what a holdout case's further trials showed in place of its first result."""
    looked_at = Q(role=Role.HOLDOUT, outcome__in=(Outcome.WIN, Outcome.LOSS), voted="") & ~Q(finding="")
    confirmed = [
        confirmed_outcome(Role.HOLDOUT, Finding(case.finding), case.baseline, case.candidate)
        for case in cases.filter(looked_at)
    ]
    return Tally.of([*confirmed, *cases.exclude(looked_at).values_list("outcome", flat=True)])


def judged_counts(experiment: Experiment) -> dict[str, int]:
    """By role, how many cases a judge decided: code alone gives another outcome, and nobody has voted."""
    cases = experiment.cases.filter(voted="").exclude(judged__in=("", Outcome.UNSCORED)).exclude(judged=F("checked"))
    return count_by_role(cases)


def written_cases(experiment: Experiment) -> QuerySet[FrozenCase]:
    """The cases with a result that a model wrote."""
    return experiment.cases.exclude(written_by="").exclude(outcome__in=(Outcome.UNSCORED, Outcome.UNVOTED))


def count_by_role(cases: QuerySet[FrozenCase]) -> dict[str, int]:
    return dict(cases.values_list("role").annotate(Count("id")))


def tallies(experiment: Experiment) -> dict[Role, Tally]:
    counts = _tallies_by("role", experiment.cases.all())
    return {role: counts.get(role, Tally()) for role in Role}


def tallies_by_suite(cases: QuerySet[FrozenCase]) -> dict[str, Tally]:
    """Count the cases' outcomes by the name of the skill that they belong to."""
    return _tallies_by("suite__name", cases)


def _tallies_by(column: str, cases: QuerySet[FrozenCase]) -> dict[str, Tally]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for value, outcome, count in cases.order_by(column).values_list(column, "outcome").annotate(Count("id")):
        counts[value][outcome] = count
    return {value: Tally(**each) for value, each in counts.items()}


@dataclass(frozen=True)
class TagTally:
    # Empty for the cases that have no tag.
    tag: str
    tally: Tally


def tallies_by_tag(cases: QuerySet[FrozenCase]) -> list[TagTally]:
    """Count the cases' outcomes under each of their tags, with most losses first. Empty if none has a tag."""
    outcomes, spellings = defaultdict(list), dict[str, str]()
    for tags, outcome in cases.values_list("tags", "outcome"):
        for tag in tags or [""]:
            outcomes[spellings.setdefault(fold(tag), tag)].append(outcome)
    rows = [TagTally(tag, Tally.of(each)) for tag, each in outcomes.items()] if any(outcomes) else []
    return sorted(rows, key=lambda row: (not row.tag, -row.tally.loss, fold(row.tag)))


@dataclass(frozen=True)
class SuiteTotals:
    """What the cases of one skill came to."""

    name: str
    # Of all its cases, and then of those of each role that gates.
    cases: Tally
    holdout: Tally
    safety: Tally
    probes: Tally
    baseline_usage: Usage
    candidate_usage: Usage


def totals_by_suite(experiment: Experiment) -> list[SuiteTotals]:
    """Each skill's outcomes and usage, with the most losses first."""
    cases = experiment.cases.all()
    by_role = [tallies_by_suite(cases.filter(role=role)) for role in (Role.HOLDOUT, Role.SAFETY, Role.PROBE)]
    rows = []
    for name, tally in tallies_by_suite(cases).items():
        holdout, safety, probes = (each.get(name, Tally()) for each in by_role)
        before, after = (usage(experiment, arm, Q(case__suite__name=name)) for arm in Arm)
        rows.append(SuiteTotals(name, tally, holdout, safety, probes, before, after))
    return sorted(rows, key=lambda row: -row.cases.loss)


def usage(experiment: Experiment, arm: Arm, *only: Q) -> Usage:
    """One arm's mean tokens and latency, total cost, and share of trials that got no reply."""
    # The means are of the trials that both arms make of every case. The others would weigh some cases more.
    replied, alike = Q(latency_ms__isnull=False), Q(repeat__lt=experiment.repeats)
    alike &= Q(case__is_accepted=True)  # An author could bring the means down with cheap cases.
    totals = experiment.trials.filter(*only, arm=arm, case__turn=None).aggregate(
        trials=Count("id", filter=alike),
        replies=Count("id", filter=alike & replied),
        unreported=Count("id", filter=replied & (Q(input_tokens=None) | Q(output_tokens=None))),
        tokens=Avg(F("input_tokens") * 1.0 + F("output_tokens"), filter=alike),
        mean_read=Avg("input_tokens", filter=alike),
        mean_written=Avg("output_tokens", filter=alike),
        latency=Avg("latency_ms", filter=alike),
        read=Sum("input_tokens"),
        written=Sum("output_tokens"),
    )
    unanswered = (totals["trials"] - totals["replies"]) / max(totals["trials"], 1)
    if totals["unreported"] or not totals["replies"]:
        return Usage(mean_latency_ms=totals["latency"], unanswered=unanswered)
    prices = experiment.model_of(arm) or experiment
    cost = price_of(totals["read"], totals["written"], prices)
    of_1000 = price_of(1000 * totals["mean_read"], 1000 * totals["mean_written"], prices)
    return Usage(totals["tokens"], totals["latency"], cost, unanswered, of_1000)


def price_of(read: float, written: float, prices: Experiment | Endpoint | ArmModel) -> float | None:
    """What so many input and output tokens cost. None unless both prices are known."""
    if prices.input_price is None or prices.output_price is None:
        return None
    return (read * float(prices.input_price) + written * float(prices.output_price)) / 1e6
