"""Background work on evaluations. A task keeps its name when it moves, since queued messages carry it."""

from uuid import UUID

from celery import shared_task

from memoryhub.db.jobs import endpoints_of, queue_model_work, send_on_commit
from memoryhub.evals.execution import experiments, worker
from memoryhub.evals.judges import calibration
from memoryhub.evals.models import Arm, Experiment
from memoryhub.evals.tasks import calibrate_judge
from skills.evaluations import safety_reruns, verdicts


@shared_task(name="skills.tasks.run_evaluation")
def run_evaluation(experiment_id: str) -> None:
    """Make an evaluation's model calls for one shift, then queue the next, or conclude it if none is left."""
    experiment = UUID(experiment_id)

    def work() -> None:
        worker.run_experiment(experiment, hand_over=lambda: enqueue(experiment))
        verdicts.conclude(experiment)

    called = ("endpoint", "panel__endpoint", *(f"arm_models__{arm}__endpoint_id" for arm in Arm))
    queue_model_work(work, job=experiment, endpoints=endpoints_of(Experiment, experiment, *called))


@shared_task(name="skills.tasks.sweep_evaluations")
def sweep_evaluations() -> None:
    for experiment in experiments.claim_abandoned():
        enqueue(experiment)


@shared_task(name="skills.tasks.sweep_judges")
def sweep_judges() -> None:
    """Give each judge the labelled pairs that it has not seen, and queue the calibrations that need a worker."""
    for judge_version in calibration.claim_due(verdicts.closed_experiments()):
        calibrate_judge.delay(str(judge_version))


@shared_task(name="skills.tasks.start_reruns")
def start_reruns() -> None:
    """Create and queue the scheduled reruns of live versions' safety cases that are due."""
    for rerun in safety_reruns.start_due():
        enqueue(rerun.pk)


def enqueue(experiment: UUID) -> None:
    """Have a worker take up the experiment once the transaction commits."""
    send_on_commit(run_evaluation, experiment)
