from uuid import UUID

from celery import shared_task

from memoryhub.evals import evaluations, running
from memoryhub.evals.judges import calibration
from memoryhub.jobs import send_on_commit
from skills import canaries, outcomes, reruns, verdicts


@shared_task
def run_evaluation(evaluation_id: str) -> None:
    evaluation = UUID(evaluation_id)
    running.drive(evaluation, hand_over=lambda: enqueue(evaluation))
    verdicts.conclude(evaluation)


@shared_task
def sweep_evaluations() -> None:
    for evaluation in evaluations.claim_stranded():
        enqueue(evaluation)


@shared_task
def calibrate_judge(edition_id: str) -> None:
    def hand_over() -> None:
        calibrate_judge.delay(edition_id)

    running.calibrate(UUID(edition_id), hand_over=hand_over)


@shared_task
def sweep_judges() -> None:
    for edition in calibration.claim_due(verdicts.closed_evaluations()):
        calibrate_judge.delay(str(edition))


@shared_task
def start_reruns() -> None:
    for rerun in reruns.start_due():
        enqueue(rerun.pk)


@shared_task
def stop_due_canaries() -> None:
    canaries.stop_all_due()


@shared_task
def apply_default_outcomes() -> None:
    outcomes.apply_default_outcomes()


def enqueue(evaluation: UUID) -> None:
    send_on_commit(run_evaluation, evaluation)
