"""An evaluation's results, as far as a reader may know them."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from memoryhub.accounts.access import Right
from memoryhub.evals.cases import selection_sets
from memoryhub.evals.cases.suites import readable
from memoryhub.evals.confirming import TrialCounts
from memoryhub.evals.models import Artifact, FrozenCase, Outcome, Status, Suite
from memoryhub.evals.reported_work import ProducedFile
from memoryhub.evals.results import measures
from memoryhub.evals.results import totals as results_totals
from memoryhub.evals.results.totals import Doubt, SuiteTotals, TagTally, Tally, tallies, tallies_by_tag
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import NotFound
from reviews.blinding import Reader
from reviews.models import Approval, Review
from reviews.pair_sampling import cases_to_compare, same_cases
from reviews.voting import outcome_of
from skills.evaluations.verdicts import facts_of, gates_of
from skills.gating.arms import Production
from skills.gating.gates import Facts, Gate
from skills.gating.overlap import Overlap
from skills.models import FILES_ONLY, ON_ITS_WAY, UNDECIDED, Evaluation, Release, State, Version

# How many of a skill's latest evaluations show which of its cases are flaky.
RECENT_EVALUATIONS = 10


def current_evaluation(version: Version) -> Evaluation | None:
    """The evaluation that gates the version. None for a draft: what it keeps from before a cancel is out of date."""
    return None if version.state == State.DRAFT else version.evaluation


def gates(reader: Reader, evaluation: Evaluation) -> list[Gate] | None:
    """An evaluation's gates. None while they are hidden; empty until the evaluation is done, and for a dry run."""
    return None if reader.is_blind_to(evaluation.version) else gates_of(evaluation)


def version_gates(reader: Reader, version: Version) -> list[Gate] | None:
    """The gates of the version's current evaluation. Empty if it has none, and None while the reader is blind."""
    if reader.is_blind_to(version):
        return None
    return gates_of(evaluation) if (evaluation := current_evaluation(version)) else []


def totals(reader: Reader, evaluation: Evaluation) -> Facts | None:
    """The counts that an evaluation's gates read. None until it is done, and while the reader is blind."""
    return facts_of(evaluation) if _shows_results(reader, evaluation) else None


def tallies_by_role(reader: Reader, evaluation: Evaluation) -> dict[Role, Tally]:
    """An evaluation's outcomes, counted by role. Empty until it is done, and while the reader is blind."""
    return tallies(evaluation.experiment) if _shows_results(reader, evaluation) else {}


def by_skill(reader: Reader, evaluation: Evaluation) -> list[SuiteTotals] | None:
    """The results of each skill, if several were tested. None until it is done, and while the reader is blind."""
    if not _shows_results(reader, evaluation):
        return None
    return results_totals.totals_by_suite(evaluation.experiment) if evaluation.spans_skills else []


def report(reader: Reader, evaluation: Evaluation) -> measures.Report | None:
    """An evaluation's measures, such as adherence. None until it is done, and while the reader is blind."""
    return measures.Report.from_json(evaluation.report) if _shows_results(reader, evaluation) else None


@dataclass(frozen=True)
class SolverResult:
    evaluation: Evaluation
    # None until it is done.
    holdout: Tally | None


def by_solver(reader: Reader, evaluation: Evaluation) -> list[SolverResult]:
    """The holdout's results on each model, if the evaluation was repeated on several."""
    others = Evaluation.objects.filter(experiment__lead=evaluation.pk).select_related("experiment", "version")
    return [
        SolverResult(each, tallies(each.experiment)[Role.HOLDOUT] if _shows_results(reader, each) else None)
        for each in ([evaluation, *others.order_by("experiment__endpoint_name")] if others else ())
    ]


def why_nothing_was_compared(reader: Reader, evaluation: Evaluation) -> str:
    """Why no case got two answers, or nothing. A blind reviewer is told too: with no pair, no side is given away."""
    experiment = evaluation.experiment
    if evaluation.purpose in FILES_ONLY or evaluation.bundle_faults or not experiment.compared_nothing:
        return ""
    if not experiment.cases.exists():
        return "Nothing was compared, because the skill had no cases to run."
    flawed = experiment.trials.filter(case__in=experiment.cases.filter(readable(reader.actor))).exclude(flaw="").first()
    return f"Nothing was compared: no case got an answer from both arms. {flawed.flaw if flawed else ''}"


def overlaps(reader: Reader, version: Version, production: Production) -> list[Overlap] | None:
    """The live skills that an open version's description competes with. None while the reader is blind to it."""
    if reader.is_blind_to(version):
        return None
    return production.overlaps(version) if version.state in ON_ITS_WAY else []


def note(reader: Reader, version: Version) -> str | None:
    """The submitter's note, or None for a blind reviewer: it says what changed, and so which output to expect."""
    return version.note if reader.actor.can(Right.INSPECT) and not reader.is_blind_to(version) else None


def release_note(reader: Reader, release: Release) -> str | None:
    """As `note`, for what a release's maker said of it."""
    is_blind = any(map(reader.is_blind_to, release.members))
    return release.note if reader.actor.can(Right.INSPECT) and not is_blind else None


@dataclass(frozen=True)
class Cases:
    visible: QuerySet[FrozenCase]
    # Versions whose blind review some cases are held back for.
    held_for: list[Version]


def cases(reader: Reader, evaluation: Evaluation) -> Cases:
    """The cases of a finished evaluation that the reader may see, each with its outcome and outputs."""
    reader.actor.require(Right.READ_CASES)
    visible = evaluation.experiment.cases.filter(readable(reader.actor)).order_by("key")
    if not _shows_results(reader, evaluation):
        return Cases(visible.none(), [])
    visible = visible.exclude(selection_sets.may_recall_what_is_kept(evaluation.experiment, reader.actor))
    held_for = []
    # Evaluations of one case share outputs, so one that is labelled here can be matched with one in a blind pair.
    suites = evaluation.experiment.cases.values("suite")
    hidden = Version.objects.filter(id__in=reader.hidden, evaluation__experiment__frozen_cases__suite__in=suites)
    # Nobody will vote on a withdrawn or returned version that a later one has overtaken.
    later = Version.objects.filter(skill=OuterRef("skill"), number__gt=OuterRef("number"), evaluation__isnull=False)
    for other in hidden.filter(Q(state__in=UNDECIDED) | ~Exists(later)).distinct():
        if (paired := same_cases(cases_to_compare(other.gating_evaluation))) and visible.filter(paired).exists():
            visible = visible.exclude(paired)
            held_for.append(other)
    return Cases(visible, held_for)


def by_tag(reader: Reader, evaluation: Evaluation) -> list[TagTally] | None:
    """The results by tag, of only the cases that the reader may see: a tag says what a holdout case is about.

    None while results are hidden, and for a reader who may see no case.
    """
    if not _shows_results(reader, evaluation) or not reader.actor.can(Right.READ_CASES):
        return None
    return tallies_by_tag(cases(reader, evaluation).visible)


@dataclass(frozen=True)
class DoubtedCase:
    doubt: Doubt
    # None if the reader may know only its counts.
    case: FrozenCase | None


def doubts(reader: Reader, evaluation: Evaluation, *, with_holdout: bool = True) -> list[DoubtedCase] | None:
    """The cases that were run again because the candidate failed them, worst first. None while results are hidden."""
    if not _shows_results(reader, evaluation):
        return None
    found = results_totals.doubts(evaluation.experiment.cases.all())
    visible = (
        cases(reader, evaluation).visible if found and reader.actor.can(Right.READ_CASES) else FrozenCase.objects.none()
    )
    named = (visible if with_holdout else visible.exclude(role=Role.HOLDOUT)).select_related("suite")
    by_id = named.in_bulk([each.case_id for each in found])
    return [DoubtedCase(each, by_id.get(each.case_id)) for each in found]


def flaky_cases(reader: Reader, suite: Suite) -> dict[str, TrialCounts]:
    """By digest, the cases that one version lately both passed and failed, with its latest trial counts.

    A regression is the candidate's fault, and not the case's.
    """
    done = Evaluation.objects.filter(experiment__suite=suite, experiment__status=Status.DONE)
    shown = done.exclude(version__in=reader.hidden)
    recent = FrozenCase.objects.filter(experiment__in=shown.values("pk")[:RECENT_EVALUATIONS], suite=suite)
    failed = recent.filter(Q(baseline_failed__gt=0) | Q(candidate_failed__gt=0), readable(reader.actor))
    flaky = {}
    for case in failed.defer("input", "expected", "checks", "environment").order_by("created_at"):
        for counts in (case.baseline,) if case.outcome == Outcome.LOSS else (case.candidate, case.baseline):
            if counts.is_flaky:
                flaky[case.digest] = counts
    return flaky


def produced_file(reader: Reader, evaluation: Evaluation, file_id: UUID) -> ProducedFile:
    if found := Artifact.objects.filter(id=file_id, trial__case__in=cases(reader, evaluation).visible).first():
        return found.file
    raise NotFound("This evaluation has no such file, or you may not see it.")


@dataclass(frozen=True)
class RevealedVote:
    pair_id: UUID
    case: FrozenCase
    outcome: Outcome


def revealed_votes(reader: Reader, review: Review | None) -> list[RevealedVote]:
    """What each of the reader's own votes turned out to say of the candidate."""
    if review is None or not reader.actor.can(Right.REVIEW):
        return []
    pairs = review.pairs.filter(case__in=cases(reader, review.evaluation).visible).exclude(choice="")
    return [
        RevealedVote(pair.id, pair.case, outcome_of(pair.choice, pair.left.arm, pair.case.differs))
        for pair in pairs.select_related("case", "left")
    ]


@dataclass(frozen=True)
class ReviewSummary:
    review: Review
    votes: Tally
    read_the_text: bool


def locked_reviews(reader: Reader, version: Version) -> list[ReviewSummary]:
    """The version's finished reviews, each with a tally of its votes. Empty while the reader is blind."""
    if version.evaluation is None or reader.is_blind_to(version):
        return []
    read_at = dict(version.readings.values_list("reader_id", "created_at"))
    return [
        ReviewSummary(
            review,
            Tally.of(outcome_of(*vote) for vote in review.pairs.values_list("choice", "left__arm", "case__differs")),
            read_the_text=review.reviewer_id in read_at and read_at[review.reviewer_id] < locked_at,
        )
        for review in version.evaluation.reviews.select_related("reviewer")
        if (locked_at := review.locked_at)
    ]


def approvals(reader: Reader, version: Version) -> list[Approval]:
    """The version's approvals. Empty while the reader is blind, since each names the gates that it waived."""
    if version.evaluation is None or reader.is_blind_to(version):
        return []
    return list(version.evaluation.approvals.select_related("approver"))


def _shows_results(reader: Reader, evaluation: Evaluation) -> bool:
    """Nobody sees partial results, or they could cancel the evaluations that go badly."""
    return evaluation.experiment.status == Status.DONE and not reader.is_blind_to(evaluation.version)
