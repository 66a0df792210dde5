"""Match results that were made elsewhere with a suite's cases, and make an evaluation's trials of them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID

from memoryhub.evals.checks.check_types import Check, CheckResult
from memoryhub.evals.execution import work_list
from memoryhub.evals.formats.results.parsed import Result, Results, split_arms
from memoryhub.evals.formats.results.result_files import read_results
from memoryhub.evals.models import Arm, Artifact, Case, Experiment, FrozenCase, Suite, Trial
from memoryhub.evals.reported_work import Work
from memoryhub.evals.specs import CaseSpec, Role, fingerprint, parse_case
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Invalid, located

# An imported loss cannot be confirmed, so a probe needs a majority to lose.
PROBE_TRIALS = 3
NO_RESULT = "The imported file has no result for this trial."


@dataclass(frozen=True)
class Upload:
    """Results from another tool: a file with both arms, or one for each, and the names of the arms in them."""

    file: bytes
    baseline_file: bytes | None = None
    baseline: str = ""
    candidate: str = ""

    @cached_property
    def results(self) -> Results:
        return read_results(self.file)

    @cached_property
    def baseline_results(self) -> Results | None:
        with located("The baseline's file"):
            return None if self.baseline_file is None else read_results(self.baseline_file)

    @cached_property
    def arms(self) -> dict[Arm, list[Result]]:
        """The uploaded results, split into the baseline's and the candidate's."""
        split = split_arms(self.results, self.baseline_results, baseline=self.baseline, candidate=self.candidate)
        return dict(zip((Arm.BASELINE, Arm.CANDIDATE), split, strict=True))

    @property
    def format(self) -> str:
        return " and ".join(dict.fromkeys(each.format for each in self._files))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for each in self._files for warning in each.warnings))

    @cached_property
    def digest(self) -> str:
        files = [hashlib.sha256(data or b"").hexdigest() for data in (self.file, self.baseline_file)]
        return sha256_of(json.dumps([files, [rows[0].place if rows else "" for rows in self.arms.values()]]))

    @property
    def _files(self) -> list[Results]:
        return list(filter(None, [self.baseline_results, self.results]))


@dataclass
class Match:
    """A case that gates, and each arm's imported results for it."""

    case: Case
    baseline: list[Result] = field(default_factory=list)
    candidate: list[Result] = field(default_factory=list)

    @property
    def is_paired(self) -> bool:
        return bool(self.baseline and self.candidate)

    @property
    def trial_count(self) -> int:
        return max(len(self.baseline), len(self.candidate))

    def of(self, arm: Arm) -> list[Result]:
        return self.baseline if arm == Arm.BASELINE else self.candidate

    def trials_needed(self, repeats: int) -> int:
        return max(repeats, PROBE_TRIALS) if self.case.role == Role.PROBE else repeats


@dataclass(frozen=True)
class Matching:
    """Imported results paired with the suite's cases. Its counts tell nothing of who won."""

    format: str
    matches: list[Match]
    # Results with no case, or whose case does not gate.
    left_out: list[Result]
    created: int
    warnings: list[str]

    @property
    def paired(self) -> int:
        return sum(match.is_paired for match in self.matches)

    @property
    def unpaired(self) -> int:
        return len(self.matches) - self.paired


class _Index:
    def __init__(self, suite: Suite, more: Iterable[Case] = ()) -> None:
        self._by_key = {
            case.key if case.suite_id == suite.id else f"{case.suite}/{case.key}": case
            for case in (*suite.cases.all(), *more)
        }
        self._by_input: dict[str, list[Case]] = defaultdict(list)
        for case in self._by_key.values():
            # Results do not carry a case's files, which its own fingerprint covers.
            self._by_input[fingerprint(case.input)].append(case)

    def find(self, result: Result) -> list[Case]:
        """By key, or else by input, which several cases may share."""
        if case := self._by_key.get(result.key):
            return [case]
        return next(filter(None, map(self._by_input.get, _fingerprints(result))), [])


def missing_cases(suite: Suite, gating: Iterable[Case], upload: Upload) -> list[CaseSpec]:
    """A new case for each imported result that matches none. It has no checks: recorded verdicts or votes decide it."""
    index, specs = _Index(suite, gating), dict[str, CaseSpec]()
    for result in (*upload.arms[Arm.CANDIDATE], *upload.arms[Arm.BASELINE]):
        if result.inputs and not index.find(result):
            with located(result.place):
                spec = parse_case(
                    {"key": result.key, "input": result.inputs[0], "expected": result.expected, "tags": [*result.tags]}
                )
            specs.setdefault(spec.key, spec)
    return list(specs.values())


def match(suite: Suite, gating: Iterable[Case], upload: Upload, *, repeats: int, new: Sequence[Case] = ()) -> Matching:
    """Pair uploaded results with the cases that gate. `new` are cases made for these results, stored or not."""
    matches: dict[UUID, Match] = {case.id: Match(case) for case in (*gating, *new)}
    index, left_out, reworded = _Index(suite, (each.case for each in matches.values())), [], set()
    for arm, results in upload.arms.items():
        for result in sorted(results, key=lambda each: each.trial or 0):
            found = [matches[case.id] for case in index.find(result) if case.id in matches]
            if len(found) != 1:
                left_out.append(result)
                continue
            listed, case = found[0].of(arm), found[0].case
            if listed and result.trial is not None and listed[-1].trial == result.trial:
                raise Invalid(f"{result.place} is the same trial of a case as {listed[-1].place.lower()}. Keep one.")
            listed.append(result)
            if result.inputs and fingerprint(case.input) not in _fingerprints(result):
                reworded.add(case.id)
    rows = sorted(matches.values(), key=lambda each: (each.is_paired, each.case.key))
    short = sum(
        each.is_paired
        and min(len(each.baseline), len(each.candidate)) < max(each.trial_count, each.trials_needed(repeats))
        for each in rows
    )
    empty = [f"There are no results for the {arm}, so nothing can be compared." for arm in Arm if not upload.arms[arm]]
    warnings = [*upload.warnings, *empty]
    if reworded:
        warnings.append(f"Cases that match by key, but whose input differs in the file: {len(reworded):,}.")
    if short:
        warnings.append(
            f"Cases with too few trials: {short:,}. Each needs the policy's repeats (a probe, 3), alike on both arms."
        )
    return Matching(upload.format, rows, left_out, len(new), warnings)


def fill(experiment: Experiment, matching: Matching, upload: Upload) -> None:
    """Replace a new experiment's pending trials with graded ones, made from the imported results."""
    experiment.imported_from, experiment.behaviour = upload.format, {"results": upload.digest}
    experiment.save(update_fields=["imported_from", "behaviour"])
    experiment.trials.all().delete()
    by_case = {(each.case.suite_id, each.case.key): each for each in matching.matches}
    matches = {case: by_case[case.suite_id, case.key] for case in experiment.cases.all()}
    made = [each for case, results in matches.items() for each in _trials_for(case, results, experiment)]
    Trial.objects.bulk_create([trial for trial, _ in made], batch_size=500)
    Artifact.objects.bulk_create([file for _, files in made for file in files], batch_size=20)
    # The other tool's verdict answers the checks that code cannot.
    decided = [case.id for case, results in matches.items() if _has_verdicts(results)]
    experiment.cases.filter(id__in=decided).update(vote_only=False, has_open_checks=False)


def _trials_for(case: FrozenCase, results: Match, experiment: Experiment) -> Iterator[tuple[Trial, list[Artifact]]]:
    has_verdicts = _has_verdicts(results)
    count = max(results.trial_count, results.trials_needed(experiment.repeats))
    for repeat in range(1 if case.vote_only and not has_verdicts else count):
        for arm in Arm:
            trial = Trial(experiment=experiment, case=case, arm=arm, repeat=repeat)
            result = results.of(arm)[repeat] if repeat < len(results.of(arm)) else Result("", Work(flaw=NO_RESULT))
            work = result.work
            if not (work.flaw or work.output.strip() or work.files or result.passed is not None):
                work = replace(work, flaw="The result holds no answer.")
            # One arm must not be spared a test that the other had to pass.
            recorded = CheckResult(Check(work_list.RECORDED), bool(result.passed), decided=result.passed is not None)
            yield trial, work_list.apply_work(trial, work, recorded=recorded if has_verdicts else None)


def _has_verdicts(results: Match) -> bool:
    return any(each.passed is not None for each in (*results.baseline, *results.candidate))


def _fingerprints(result: Result) -> Iterator[str]:
    for each in result.inputs:
        with suppress(Invalid):
            yield parse_case({"input": each}).fingerprint
