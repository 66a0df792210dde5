"""The forms that move a version: evaluate, approve, publish, and the steps that ask only for a reason."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.cases.suites import count_by_role
from memoryhub.lib.errors import Refusal
from memoryhub.privacy import purging
from memoryhub.web.forms import OptionalReasonForm, ReasonForm, set_choices, solver_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, form_page, go, link, project_page, show_list
from reviews import decisions, imported_results, without_review
from skills.evaluations import estimates, solvers, starting
from skills.gating.staleness import has_corrected_cases, why_stale
from skills.models import MOST_REPEATS, State, Version, has_a_model, policy_of
from skills.releases import canaries, publishing
from skills.versions import lifecycle
from skills.versions.lifecycle import Action


class TrialsForm(forms.Form):
    endpoint_name = forms.CharField(label="Endpoint", widget=forms.Select)
    repeats = forms.IntegerField(
        min_value=1,
        max_value=MOST_REPEATS,
        help_text="The fewest trials of each case on each arm. The majority decides the case.",
    )

    def __init__(self, *args: Any, version: Version, **kwargs: Any) -> None:
        project = version.skill.project
        super().__init__(*args, **kwargs)
        self.initial = {"endpoint_name": starting.usual_endpoint(project), "repeats": policy_of(project).repeats}
        self.fields["endpoint_name"].widget.choices = solver_choices(project)


class EvaluateForm(TrialsForm):
    also = forms.MultipleChoiceField(
        label="Also run the holdout on",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="To see whom the change helps. Only the endpoint above decides the gates.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        version = kwargs["version"]
        if has_corrected_cases(version) and not why_stale(version):
            last = version.gating_evaluation.experiment
            self.initial = {"endpoint_name": last.endpoint_name, "repeats": last.repeats}
        set_choices(self.fields["also"], self.fields["endpoint_name"].widget.choices)
        if len(self.fields["endpoint_name"].widget.choices) < 2 or has_a_model(version.together):
            del self.fields["also"]


class ApproveForm(OptionalReasonForm):
    waive = forms.MultipleChoiceField(label="Unknown gates", widget=forms.CheckboxSelectMultiple, required=False)
    field_order = ["waive"]

    def __init__(self, *args: Any, version: Version, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if unknown := decisions.unknown_gates(version):
            set_choices(self.fields["waive"], [(gate.name, f"Waive {gate.name}") for gate in unknown])
            self.fields["reason"] = ReasonForm().fields["reason"]
        else:
            del self.fields["waive"]
            self.fields["reason"].help_text = "Needed to request changes or reject. Its author reads it."


class PublishEarlyForm(ReasonForm):
    waive = forms.MultipleChoiceField(
        label="Its canary has not shown that it is safe",
        choices=[("canary", "Waive canary")],
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ["waive"]


@dataclass(frozen=True)
class ReasonedStep:
    """A change of a version's state whose form asks for nothing but a reason."""

    take: Callable[..., Version]
    intro: str
    danger: bool = True
    button: str = ""
    # The words before the version's name, unless they are the button's.
    title: str = ""
    # What it asks beyond the table of transitions.
    check: Callable[[Version, Actor], None] | None = None


REASONED_STEPS = {
    Action.STOP: ReasonedStep(
        canaries.stop, "Everyone receives the live version again. It stays approved.", danger=False
    ),
    Action.REJECT: ReasonedStep(decisions.reject, "It is kept, with your reason, and can never be published."),
    Action.REQUEST_CHANGES: ReasonedStep(
        decisions.request_changes,
        "It returns to its author, with your reason, the comments and the notes on its pairs. They answer with a "
        "new draft. They may not see the holdout, so do not quote it.",
        danger=False,
        button="Request changes",
        title="Request changes to",
        check=decisions.check_request,
    ),
    Action.WITHDRAW: ReasonedStep(
        decisions.withdraw,
        "It leaves the queue. If you submit the same files again, they keep the results that they have.",
        check=decisions.check_withdrawal,
    ),
    Action.QUARANTINE: ReasonedStep(
        publishing.quarantine,
        "It is no longer served. If it is live, the version before it is served, or nothing. To serve no version at "
        "all, retire the skill instead.",
    ),
    Action.REINSTATE: ReasonedStep(
        without_review.reinstate,
        "It is published again on its old approval. Agents receive it from their next call.",
        danger=False,
        check=without_review.check_reinstatement,
    ),
    Action.EMERGENCY: ReasonedStep(
        without_review.publish_in_emergency,
        "Agents receive it from their next call, with no evaluation or review, and everyone is told. It is evaluated "
        "as soon as the model answers, and is rolled back if it loses a safety case.",
        button="Emergency publish",
        check=without_review.check_emergency,
    ),
    Action.PURGE: ReasonedStep(
        purging.purge,
        "For a secret or personal data in its text. It is quarantined, and its files and outputs are deleted for "
        "good; only the digest stays. Do not repeat the text in your reason.",
    ),
}


@project_page
def step_with_reason(request: ProjectRequest, version: Version, action: Action) -> HttpResponse:
    step, transition = REASONED_STEPS[action], lifecycle.TRANSITIONS[action]
    if request.method == "GET":
        lifecycle.check(version, action, request.actor)
        if step.check:
            step.check(version, request.actor)
    button, moved = step.button or action.capitalize(), version if transition.is_alone else version.whole
    return action_page(
        request,
        bind(ReasonForm if transition.needs_reason else OptionalReasonForm, request),
        partial(step.take, version),
        title=f"{step.title or button} {moved}",
        intro=step.intro,
        button=button,
        danger=step.danger,
        say=f"{moved} is {transition.verb}.",
        back=link(request.actor.project, "version", version),
    )


@project_page
def publish(request: ProjectRequest, version: Version) -> HttpResponse:
    if request.method == "GET":
        lifecycle.check(version, Action.PUBLISH, request.actor)
    return action_page(
        request,
        bind(PublishEarlyForm if publishing.is_undecided_canary(version) else OptionalReasonForm, request),
        partial(publishing.publish, version),
        title=f"Publish {version.whole}",
        intro="Agents receive it from their next call.",
        button="Publish",
        say=f"{version.whole} is published.",
        back=link(request.actor.project, "version", version),
    )


@project_page
def approve(request: ProjectRequest, version: Version) -> HttpResponse:
    # First, because the form names the unknown gates.
    decisions.check_approval(version, request.actor)

    def perform(**fields: Any) -> HttpResponse:
        is_approved = decisions.approve(version, actor=request.actor, **fields).state == State.APPROVED
        return go(
            request, "version", version, say=f"{version.whole} is approved." if is_approved else "Approval recorded."
        )

    form, back = bind(ApproveForm, request, version=version), link(request.actor.project, "version", version)
    return form_page(request, form, perform, title=f"Approve {version.whole}", button="Approve", back=back)


@project_page
def evaluate(request: ProjectRequest, version: Version) -> HttpResponse:
    if not version.is_unevaluated:
        lifecycle.check(version, Action.EVALUATE, request.actor)

    def perform(**fields: Any) -> HttpResponse:
        solvers.evaluate_across(version, actor=request.actor, **fields)
        return go(request, "version", version)

    # htmx asks for the estimate again whenever a field changes.
    is_asking = request.htmx and request.method == "GET"
    form = EvaluateForm(request.GET, version=version) if is_asking else bind(EvaluateForm, request, version=version)
    try:
        chosen = form.cleaned_data if form.is_valid() else form.initial
        context: dict[str, Any] = {"estimate": estimates.estimate(version, actor=request.actor, **chosen)}
    except Refusal as refusal:
        context = {"no_estimate": refusal.message}
    if is_asking:
        return show_list(request, "versions/evaluate.html", context)
    return form_page(
        request,
        form,
        perform,
        template="versions/evaluate.html",
        title=f"Evaluate {version.whole}",
        version=version,
        case_counts=count_by_role(version.skill.suite),
        may_import=imported_results.may_import(version, request.actor),
        **context,
    )


@project_page
def dry_run(request: ProjectRequest, version: Version) -> HttpResponse:
    request.actor.require(Right.AUTHOR)

    def perform(**fields: Any) -> HttpResponse:
        return go(request, "evaluation", starting.dry_run(version, actor=request.actor, **fields))

    return form_page(
        request,
        bind(TrialsForm, request, version=version),
        perform,
        title=f"Dry run of {version.whole}",
        intro="Runs the train cases on this version and on the live one. It decides nothing, so repeat it freely.",
        button="Start the dry run",
        back=link(request.actor.project, "version", version),
    )
