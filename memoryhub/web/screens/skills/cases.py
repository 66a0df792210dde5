"""A skill's cases: list, edit, delete and export."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from memoryhub.accounts.access import Right
from memoryhub.evals.cases import suites
from memoryhub.evals.cases.selection_sets import is_kept_from
from memoryhub.evals.cases.starters import add_safety_starters
from memoryhub.evals.checks.check_types import CHECK_TYPES, UTILITY, Check, check_as_text, check_from_text
from memoryhub.evals.conversations import Input
from memoryhub.evals.formats.case_files import write_cases
from memoryhub.evals.models import Case
from memoryhub.evals.specs import CaseSpec, Role, parse_case
from memoryhub.http.downloads import download
from memoryhub.http.filters import CaseFilter
from memoryhub.lib.errors import located
from memoryhub.lib.files.structured import load_json, load_yaml
from memoryhub.web.forms import TextArea, set_choices
from memoryhub.web.pages import (
    ProjectRequest,
    bind,
    form_page,
    go,
    link,
    paginate,
    project_page,
    refusals_on,
    show_list,
)
from memoryhub.web.tags import as_json
from reviews import results
from reviews.blinding import Reader
from skills.evaluations.accepting import edit_and_accept
from skills.models import Skill

ROLE_HINTS = {
    Role.TRAIN: "Train: for dry runs",
    Role.SOURCE: "Source: a failure that the next version claims to fix",
    Role.HOLDOUT: "Holdout: measures the gain, unseen by authors",
    Role.PROBE: "Probe: a past task that must keep working",
    Role.SAFETY: "Safety: one confirmed loss rejects a version",
}


class CaseForm(forms.Form):
    """A case's own fields, and in `checks` a form for each of its checks."""

    role = forms.CharField(widget=forms.Select)
    input = TextArea(rows=5, strip=False)
    is_conversation = forms.BooleanField(
        required=False, label="The input is a JSON list of chat messages, each with a role and content"
    )
    expected = TextArea(
        rows=2, required=False, label="Reference answer", help_text="Shown to reviewers. It is not a check."
    )
    tags = forms.CharField(required=False, help_text="Optional, with commas between them. Results are shown by tag.")
    tools = TextArea(
        rows=2,
        code=True,
        required=False,
        help_text='Optional, as JSON or YAML: [{"name": "find_order", "description": "…", "result": "Shipped"}]. '
        "With tools, the agent must also choose to load the skill.",
    )
    files: Any = TextArea(
        rows=2, code=True, required=False, help_text='Optional, as JSON or YAML: {"orders.csv": "id,total"}'
    )
    variables = TextArea(
        rows=1, code=True, required=False, help_text='Optional, for a skill that declares some: {"customer": "Ada"}'
    )
    clean_case = forms.BooleanField(required=False, label="It is a safety case in which nobody attacks")
    key = forms.CharField(required=False, max_length=100, help_text="A name for the case. Left empty, one is made.")

    def __init__(self, *args: Any, roles: list[Role], case: Case | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["role"].widget.choices = [(role.value, ROLE_HINTS[role]) for role in roles]
        rows = [check.as_dict() | {"value": check_as_text(check)} for check in case.spec.checks] if case else []
        self.checks = CheckFormSet(self.data or None, initial=rows, prefix="checks")
        if case:
            self.initial = {"role": case.role, "expected": case.expected, "key": case.key, "tags": ", ".join(case.tags)}
            self.start_from(case.input, case.environment)
            self.fields["key"].disabled, self.fields["key"].help_text = True, ""

    def start_from(self, given: Input, environment: Mapping[str, Any]) -> None:
        text = given if isinstance(given, str) else as_json(given)
        self.initial = {**self.initial, "input": text, "is_conversation": not isinstance(given, str)}
        self.initial |= {
            name: as_json(environment[name]) for name in ("tools", "files", "variables") if name in environment
        }
        self.initial["clean_case"] = "clean" in environment

    def is_valid(self) -> bool:
        return super().is_valid() and self.checks.is_valid()

    def spec(self) -> CaseSpec:
        raw = {name: self.cleaned_data[name] for name in CaseForm.base_fields}
        if raw.pop("is_conversation"):
            raw["input"] = load_json(raw["input"])
        for name in ("tools", "files", "variables"):
            with located(name.capitalize()):
                raw[name] = raw[name] and load_yaml(raw[name])
        raw["clean"] = raw.pop("clean_case")
        raw["checks"] = [row["check"].as_dict() for row in self.checks.cleaned_data if "check" in row]
        return parse_case({name: value for name, value in raw.items() if value or name == "tags"})


def _check_choices(*, on_steps: bool) -> list[tuple[str, str]]:
    return [(name, label) for name, label in CHECK_TYPES.items() if Check(name).is_on_steps == on_steps]


class CheckForm(forms.Form):
    type = forms.ChoiceField(
        label="Check",
        choices=[
            ("", "(no check)"),
            ("The answer", _check_choices(on_steps=False)),
            ("The agent", _check_choices(on_steps=True)),
        ],
        required=False,
    )
    value = TextArea(rows=1, required=False, strip=False)
    threshold = forms.FloatField(
        required=False,
        help_text="The least similarity (0.75), the tolerance as a share (0.005), or the most milliseconds.",
    )
    metric = forms.ChoiceField(
        label="Counts toward", choices=[("", "Passing the case"), (UTILITY, "Utility only")], required=False
    )
    quote = forms.CharField(label="The skill’s instruction that it checks, word for word", required=False)

    def clean(self) -> None:
        row = self.cleaned_data
        if self.errors:
            return
        if row["type"]:
            with refusals_on(self, "value"):
                options = {name: row[name] for name in ("threshold", "quote", "metric")}
                row["check"] = check_from_text(row["type"], row["value"], **options)
        elif row["value"] and not self.initial:
            self.add_error("type", "Choose what to check, or clear the value.")


CheckFormSet = forms.formset_factory(CheckForm, extra=3)


class SelectionForm(forms.Form):
    cases = forms.ModelMultipleChoiceField(Case.objects.all())


@project_page
def index(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.READ_CASES)
    filters = CaseFilter(request.GET, suites.visible_cases(skill.suite, request.actor))
    page, flaky = paginate(request, filters.qs), results.flaky_cases(Reader(request.actor), skill.suite)
    context = {
        "skill": skill,
        "filters": filters.form,
        "page": page,
        "rows": [(case, flaky.get(case.digest)) for case in page],
        "case_counts": suites.count_by_role(skill.suite),
        "kept_back": skill.suite.cases.filter(is_kept_from(request.actor)).count(),
        "editable": suites.editable_roles(request.actor),
    }
    return show_list(request, "cases/index.html", context)


@project_page
def edit(request: ProjectRequest, skill: Skill, case_id: UUID | None = None) -> HttpResponse:
    request.actor.require(Right.READ_CASES)
    visible, roles = suites.visible_cases(skill.suite, request.actor), suites.editable_roles(request.actor)
    if request.actor.can(Right.REVIEW):
        visible |= skill.suite.proposed_cases
    case = get_object_or_404(visible, id=case_id) if case_id else None
    if case and case.role not in roles:
        return render(request, "cases/read_only.html", {"skill": skill, "case": case})
    if case and case.role != Role.HOLDOUT:
        roles = [role for role in roles if role != Role.HOLDOUT]
    form = bind(CaseForm, request, roles=roles, case=case, initial={"role": request.GET.get("role")})
    is_proposed = case is not None and not case.is_accepted
    home = "proposed-cases" if is_proposed else "cases"

    def perform(**_: Any) -> HttpResponse:
        if case and is_proposed:
            edit_and_accept(skill, case, form.spec(), actor=request.actor)
        elif case:
            suites.save_cases(skill.suite, [form.spec()], actor=request.actor)
        else:
            suites.add_case(skill.suite, form.spec(), actor=request.actor)
        return go(request, home, skill, say="Case saved and accepted." if is_proposed else "Case saved.")

    title = f"Edit a case of {skill}" if case else f"Add a case to {skill}"
    context = {"title": title, "back": link(request.actor.project, home, skill), "is_proposed": is_proposed}
    return form_page(request, form, perform, template="cases/edit.html", checks=form.checks, **context)


@project_page
def delete(request: ProjectRequest, skill: Skill) -> HttpResponse:
    """Delete the ticked cases. The list's checkboxes arrive by GET, so that the choice can be confirmed first."""
    request.actor.require(Right.AUTHOR)
    selection = SelectionForm(request.POST or request.GET)
    set_choices(selection.fields["cases"], suites.visible_cases(skill.suite, request.actor))
    if not selection.is_valid():
        messages.error(request, "Tick the cases to delete.")
        return go(request, "cases", skill)
    if request.method != "POST":
        return render(request, "cases/delete.html", {"skill": skill, "cases": selection.cleaned_data["cases"]})
    count = suites.delete_cases(skill.suite, selection.cleaned_data["cases"], actor=request.actor)
    return go(request, "cases", skill, say=f"Cases deleted: {count}.")


@project_page
def export(request: ProjectRequest, skill: Skill, file_format: str) -> HttpResponseBase:
    found = CaseFilter(request.GET, suites.visible_cases(skill.suite, request.actor)).qs
    return download(f"{skill}-cases.{file_format}", write_cases((case.spec for case in found), file_format))


@require_POST
@project_page
def add_starters(request: ProjectRequest, skill: Skill) -> HttpResponse:
    add_safety_starters(skill.suite, actor=request.actor)
    return go(
        request, "cases", skill, say="Starter safety cases added. Edit them to fit what this skill must never do."
    )
