"""Compare: vote on blind pairs, then lock."""

from functools import partial

from django import forms
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render

from memoryhub.accounts.access import Right
from memoryhub.evals.results.outcomes import NEEDS_VOTES
from memoryhub.evals.specs import Role
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid
from memoryhub.web.forms import remark
from memoryhub.web.pages import ProjectRequest, action_page, bind, form_page, go, link, paginate, project_page
from memoryhub.web.rendering import side_by_side
from memoryhub.web.screens.reviewing.switches import wants_raw_text
from reviews import pair_sampling, voting
from reviews.models import Choice, Discount, Review
from skills.models import Version


class VoteForm(forms.Form):
    pair = forms.UUIDField()
    choice = forms.ChoiceField(choices=Choice.choices, required=False)
    note = remark(required=False)
    # Every way off the page posts this form, so that a note is never lost.
    then = forms.ChoiceField(
        choices=[(each, each) for each in ("back", "next", "finish", "raw", "rendered")], required=False
    )


@project_page
def start(request: ProjectRequest, version: Version) -> HttpResponse:
    return _onward(request, voting.start_review(version, actor=request.actor), after=0)


@project_page
def pair(request: ProjectRequest, version: Version, position: int) -> HttpResponse:
    review = voting.start_review(version, actor=request.actor)
    if request.method == "POST":
        return _vote(request, review, position)
    if not (pairs := pair_sampling.blind_pairs(review, position=position)):
        raise Http404
    context = {
        "version": version,
        "review": review,
        "pair": (shown := pairs[0]),
        "is_raw": (is_raw := wants_raw_text(request)),
        "outputs": side_by_side(shown.left, shown.right, as_raw=is_raw),
        "calls_differ": shown.left_actions != shown.right_actions,
        "longest_note": limits.REMARK_CHARACTERS,
        "choices": Choice.choices,
        "total": review.pairs.count(),
        "voted": review.pairs.exclude(choice="").count(),
    }
    return render(request, "compare/pair.html", context)


@project_page
def lock(request: ProjectRequest, version: Version) -> HttpResponse:
    review = voting.start_review(version, actor=request.actor)
    if review.is_locked:
        return go(request, "version", version)

    def perform() -> HttpResponse:
        voting.lock(review, actor=request.actor)
        return go(request, "version", version, say="Your votes are locked.")

    discount = voting.discount_of(version, request.actor)
    safety_for_people = review.evaluation.experiment.cases.filter(NEEDS_VOTES, role=Role.SAFETY)
    return form_page(
        request,
        bind(forms.Form, request),
        perform,
        template="compare/lock.html",
        version=version,
        page=paginate(request, review.pairs.select_related("case")),
        unvoted=review.pairs.filter(choice="").count(),
        unvoted_safety=review.pairs.filter(choice="", case__in=safety_for_people).count(),
        discount=discount and Discount(discount).label,
    )


@project_page
def look_early(request: ProjectRequest, version: Version) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    return action_page(
        request,
        bind(forms.Form, request),
        partial(voting.look_early, version),
        title=f"Look at {version} before voting",
        intro="You will see the gates, the diff and which output is whose. This is recorded, and your votes on "
        "this version will not count. You can still decide on it.",
        button="Show me the results",
        back=link(request.actor.project, "version", version),
    )


def _vote(request: ProjectRequest, review: Review, position: int) -> HttpResponse:
    form = VoteForm(request.POST)
    if not form.is_valid() and "note" in form.errors:
        raise Invalid(f"A note can have {limits.REMARK_CHARACTERS:,} characters at most. Go back, and shorten it.")
    choice, then = form.cleaned_data.get("choice"), form.cleaned_data.get("then")
    if form.errors or not (choice or then):
        raise Invalid("That is not a vote. Go back, and choose one of the four buttons.")
    note = form.cleaned_data["note"] if "note" in form.data else None
    if choice or note is not None:
        voting.vote(review, form.cleaned_data["pair"], choice or None, actor=request.actor, note=note)
    version = review.evaluation.version
    match then:
        case "back" | "next":
            return go(request, "pair", version, max(position + (1 if then == "next" else -1), 1))
        case "finish":
            return go(request, "lock", version)
        case "raw" | "rendered":
            return redirect(f"{request.path}?text={then}")
    return _onward(request, review, after=position)


def _onward(request: ProjectRequest, review: Review, *, after: int) -> HttpResponse:
    """To the next pair that has no vote, or else to the lock."""
    version = review.evaluation.version
    if not review.is_locked and (unvoted := review.pairs.filter(choice="", position__gt=after).first()):
        return go(request, "pair", version, unvoted.position)
    return go(request, "lock", version)
