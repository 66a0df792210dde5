"""Experience cards, each beside its evidence."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from memoryhub.accounts.access import Right
from memoryhub.evolution.cards import contrasts, library, markdown
from memoryhub.evolution.corrections import correction_of
from memoryhub.http.downloads import download
from memoryhub.http.filters import CardFilter
from memoryhub.lib.errors import Invalid
from memoryhub.runs.browsing import find_run
from memoryhub.runs.models import Run
from memoryhub.web.forms import ReasonForm, TextArea
from memoryhub.web.pages import ProjectRequest, action_page, bind, form_page, go, link, list_page, project_page
from reviews.blinding import Reader
from skills.models import Skill, Version
from skills.production.attaching import skills_of

CONTRASTS_SHOWN = 5
REFUSALS_SHOWN = 10


class WordsForm(forms.Form):
    cue = TextArea(rows=2, max_length=500, help_text="When it applies.")
    lesson = TextArea(rows=3, max_length=1000, help_text="What to do, as far as the evidence shows it.")


class CardForm(WordsForm):
    stands_alone = forms.BooleanField(label="The lesson can be read without its cue", required=False)
    skill = forms.ModelChoiceField(Skill.objects.none(), to_field_name="name", required=False, empty_label="None yet")
    successful = forms.ModelChoiceField(
        Run.objects.none(), label="Compared with", required=False, empty_label="No run: a correction"
    )
    difference = TextArea(rows=2, required=False, label="How they differed, or the correction")

    def __init__(self, *args: Any, skills: Any, successes: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: dict[str, Any] = self.fields
        fields["skill"].queryset = skills
        if successes is None:
            del fields["successful"]
        else:
            fields["successful"].queryset = successes
            fields["successful"].label_from_instance = lambda run: f"{run.external_id[:20]}: {run.opening[:60]}"


class ExperienceForm(forms.Form):
    file = forms.FileField(label="EXPERIENCE.md", help_text="Each card must name runs of this project as its evidence.")


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = CardFilter(request.GET, library.visible_cards(request.actor))
    return list_page(request, "learning/cards.html", filters)


@project_page
def detail(request: ProjectRequest, card: UUID) -> HttpResponse:
    """Show a card with its evidence, or restore it from the archive."""
    found = library.find_card(card, actor=request.actor)
    if "restore" in request.POST:
        library.restore(found, actor=request.actor)
        return go(request, "card", card, say="Restored.")
    # What a version changes tells which output to expect of it.
    carriers = Version.objects.filter(proposal__edits__cards=found).exclude(id__in=Reader(request.actor).hidden)
    context = {
        "card": found,
        "contrasts": found.contrasts.select_related("failed", "successful", "case")[:CONTRASTS_SHOWN],
        "versions": carriers.select_related("skill").distinct(),
    }
    return render(request, "learning/card.html", context)


@project_page
def write(request: ProjectRequest, run_id: UUID | None = None, case_id: UUID | None = None) -> HttpResponse:
    """Write a card from a failed run, or from a case that one arm won."""
    request.actor.require(Right.AUTHOR)
    run = find_run(run_id, actor=request.actor) if run_id else None
    case = contrasts.find_case(case_id, actor=request.actor) if case_id else None
    options: dict[str, Any] = {"initial": {"skill": case and case.experiment.suite.name}}
    if run:
        correction = correction_of(run)
        options["initial"] = {"skill": next(iter(skills_of(run)), None), "difference": correction and correction.text}
        options["successes"] = contrasts.successes_like(run)

    def perform(difference: str, successful: Run | None = None, **values: Any) -> HttpResponse:
        contrast = contrasts.contrast_of(failed=run, successful=successful, case=case, difference=difference)
        card, is_new = library.write_card(contrast, actor=request.actor, **values)
        say = "Card written." if is_new else "This card said so already. It has the evidence now."
        return go(request, "card", card.id, say=say)

    form = bind(CardForm, request, skills=request.actor.project.skills.all(), **options)
    intro = f"From the failed run “{run.title}”" if run else f"From the two outputs for the case {case}."
    back = link(request.actor.project, "run", run.id) if run else link(request.actor.project, "cards")
    return form_page(request, form, perform, title="Write a card", intro=intro, button="Save", back=back)


@project_page
def edit(request: ProjectRequest, card: UUID) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    found = library.find_card(card, actor=request.actor)

    def perform(**words: str) -> HttpResponse:
        library.reword(found, words, actor=request.actor)
        return go(request, "card", card, say="Saved.")

    form = bind(WordsForm, request, initial={"cue": found.cue, "lesson": found.lesson})
    return form_page(
        request, form, perform, title="Edit the card", button="Save", back=link(request.actor.project, "card", card)
    )


@project_page
def archive(request: ProjectRequest, card: UUID) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    found = library.find_card(card, actor=request.actor)
    return action_page(
        request,
        bind(ReasonForm, request),
        partial(library.archive, found),
        title="Archive the card",
        intro="No proposer will use it, and no agent will recall it. Versions that carry its lesson do not change.",
        button="Archive",
        say="Archived.",
        back=link(request.actor.project, "card", card),
    )


@project_page
def upload(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.AUTHOR)

    def perform(file: UploadedFile) -> HttpResponse:
        taken = markdown.import_cards(file.read(), actor=request.actor)
        refusals = taken.refused[:REFUSALS_SHOWN]
        if not (taken.created or taken.merged):
            raise Invalid(" ".join(["No card was imported.", *refusals]))
        for refusal in refusals:
            messages.warning(request, refusal)
        return go(
            request, "cards", say=f"{taken.created} new, {taken.merged} known already, {len(taken.refused)} refused."
        )

    form, back = bind(ExperienceForm, request), link(request.actor.project, "cards")
    return form_page(
        request, form, perform, template="learning/import_cards.html", title="Import cards", button="Import", back=back
    )


@project_page
def export(request: ProjectRequest) -> HttpResponseBase:
    cards = CardFilter(request.GET, library.visible_cards(request.actor)).qs
    return download(markdown.FILENAME, markdown.export(cards))
