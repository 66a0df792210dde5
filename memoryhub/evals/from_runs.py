"""Turn a run into a case."""

from memoryhub.errors import Invalid
from memoryhub.evals.specs import Input, Role
from memoryhub.trajectories.models import Trajectory


def roles_for(run: Trajectory) -> tuple[Role, ...]:
    """Authors can read every case but a holdout one, and every run but a held-aside one."""
    return (Role.HOLDOUT,) if run.is_held_aside else (Role.SOURCE, Role.PROBE, Role.SAFETY)


def input_up_to(run: Trajectory, step: int) -> Input:
    """The conversation as far as one of the user's turns, which is numbered from 1 among all steps.

    System messages are left out, since they hold the skill that was live then, and so are tool calls.
    """
    if not 1 <= step <= len(run.messages) or run.messages[step - 1]["role"] != "user":
        raise Invalid(f"Step {step} is not one of the user's turns. A case must end with one.")
    said = [
        {"role": message["role"], "content": message["content"]}
        for message in run.messages[:step]
        if message["role"] in ("user", "assistant") and message["content"].strip()
    ]
    return said[0]["content"] if len(said) == 1 else said
