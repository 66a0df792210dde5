"""List the trials that an experiment needs, and fill in those that an earlier one has answered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from uuid import UUID

from django.db.models import Max

from memoryhub.db.bulk import insert_new
from memoryhub.evals.confirming import Look, first_trial_count
from memoryhub.evals.execution.work_list import apply_reply, input_for, reply_of
from memoryhub.evals.models import GRADED, Arm, Artifact, CaseContent, Experiment, FrozenCase, Trial
from memoryhub.evals.specs import Role


def first_trial_counts(case: CaseContent, repeats: int, *, confirms_losses: bool, vote_only: bool) -> dict[Arm, int]:
    """How many trials of a case each arm gets before any result is known."""
    if vote_only:
        return dict.fromkeys(Arm, 1)
    return dict(
        zip(Arm, first_trial_count(Role(case.role), repeats) if confirms_losses else (repeats, repeats), strict=True)
    )


def first_trials(case: FrozenCase, experiment: Experiment) -> Iterator[Trial]:
    """A case's first trials, unsaved. The arms take turns, so that a provider's bad minute falls on both."""
    repeats, confirms = experiment.repeats, experiment.confirms_losses
    counts = first_trial_counts(case, repeats, confirms_losses=confirms, vote_only=case.vote_only)
    for repeat in range(max(counts.values())):
        arms = [arm for arm in Arm if repeat < counts[arm]]
        yield from (Trial(experiment=experiment, case=case, arm=arm, repeat=repeat) for arm in arms)


def list_later_trials(experiment: Experiment, looks: Mapping[UUID, Look]) -> bool:
    """Store the further trials that `looks` asks for, by case id. False if there are none."""
    listed = experiment.trials.order_by().values_list("case", "arm").annotate(Max("repeat"), Max("context"))
    trials = []
    short = {
        (case_id, arm): (range(last + 1, wanted), context)
        for case_id, arm, last, context in listed
        if (look := looks.get(case_id))
        and last + 1 < (wanted := look.baseline_runs if arm == Arm.BASELINE else look.candidate_runs)
    }
    # An erased case has no input to ask.
    for case in experiment.cases.filter(id__in={case_id for case_id, _ in short}).exclude(digest=""):
        for arm in Arm:
            repeats, context = short.get((case.id, arm), ((), ""))
            trials += [
                Trial(experiment=experiment, case=case, arm=arm, repeat=repeat, context=context, is_of_first_look=False)
                for repeat in repeats
            ]
    return bool(trials) and store(sorted(trials, key=attrgetter("repeat")), experiment)


def store(trials: Iterable[Trial], experiment: Experiment) -> bool:
    """Store new trials, each with its answer if an experiment that is reused has it. False if none was stored."""
    answered, kept, reused = _answered_before(experiment), [], []
    for trial in trials:
        trial.awaits_recall = trial.arm in experiment.architectures
        by_repeat = answered.get(input_for(trial).digest, {}) if answered and trial.arm not in experiment.afresh else {}
        if by_arm := by_repeat.get(trial.repeat):
            earlier = by_arm.get(trial.arm) or next(iter(by_arm.values()))
            trial.is_traced, files = earlier.is_traced, earlier.files
            trial.retrieval, trial.awaits_recall = earlier.retrieval, False
            apply_reply(trial, reply_of(earlier), files=files)
            reused += [(trial, file.id) for file in files]
        elif by_repeat and experiment.afresh and not trial.is_of_first_look:
            continue  # This arm stands for an earlier day. Today's model must not add to its record.
        kept.append(trial)
    insert_new(Trial, kept)
    for trial, file_id in reused:
        stored = Trial.objects.only("id").get(case=trial.case_id, arm=trial.arm, repeat=trial.repeat)
        # One at a time, since each may be large.
        Artifact.objects.create(trial=stored, **Artifact.objects.values("path", "content", "digest").get(id=file_id))
    return bool(kept)


def renew_requests(experiment: Experiment) -> None:
    """Work out again the digests by which its answers are reused, once a component has been renamed."""
    trials = list(experiment.trials.exclude(request="").prefetch_related("case"))
    for trial in trials:
        trial.request = input_for(trial).digest
    Trial.objects.bulk_update(trials, ["request"], batch_size=500)


def _answered_before(experiment: Experiment) -> dict[str, dict[int, dict[str, Trial]]]:
    """By request, then by repeat, then by arm: one evaluation's candidate can be the next one's baseline."""
    answered: dict[str, dict[int, dict[str, Trial]]] = defaultdict(lambda: defaultdict(dict))
    for other in experiment.reuses.filter(behaviour=experiment.behaviour).order_by("-created_at"):
        # Also one that broke a ban and then broke off: another try must not wipe that out.
        for trial in other.trials.filter(status__in=GRADED).exclude(request="").exclude(arm__in=other.afresh):
            answered[trial.request][trial.repeat][trial.arm] = trial
    return answered
