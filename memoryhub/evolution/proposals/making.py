"""From failures to a draft: diagnose them, draft cards, make one change, and submit it with its source cases.

Each step can be repeated, so a proposal whose worker died is simply run again.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.template.defaultfilters import pluralize

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Scope, User
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit.models import Channel, Entry
from memoryhub.db import leases
from memoryhub.evals.cases import suites
from memoryhub.evals.models import Suite
from memoryhub.evals.specs import Role
from memoryhub.evolution import diagnosis
from memoryhub.evolution.cards import drafting
from memoryhub.evolution.corrections import case_of, correction_of
from memoryhub.evolution.guesses import is_guess
from memoryhub.evolution.material import ProposerInput, injections_in
from memoryhub.evolution.model_calls import Asker, OverBudget
from memoryhub.evolution.models import (
    Card,
    Cause,
    Contrast,
    Edit,
    Kind,
    Maker,
    Method,
    Progress,
    Proposal,
    up_to_date_diagnoses,
)
from memoryhub.evolution.proposals import autonomy, methods
from memoryhub.evolution.proposals.editing import NoChange
from memoryhub.evolution.proposals.methods import Change
from memoryhub.evolution.proposals.requesting import starting_point
from memoryhub.lib.errors import OUR_FAULT, Conflict, Invalid, Refusal, TooLarge
from memoryhub.llm import health
from memoryhub.llm.chat import CallFailed
from memoryhub.runs.models import Run
from reviews import pair_notes
from skills.models import ON_ITS_WAY, SERVABLE, Skill, State, Version, named
from skills.production.attaching import runs_of_skill
from skills.versions import submissions
from skills.versions.lifecycle import lock_skill

logger = logging.getLogger(__name__)

MOST_FAILURES = 60
CASES_A_CARD = 2
_MOST_SKIMMED = 2000
# No lesson in a skill would mend these.
_NOT_THE_SKILL_S = (Cause.STALE_MEMORY, Cause.POLICY)
_NOT_AGAIN = (*ON_ITS_WAY, State.RETURNED, State.REJECTED, State.QUARANTINED)


def waiting() -> list[UUID]:
    """The ids of the proposals that need a worker."""
    return leases.abandoned(Proposal.objects.filter(status=Progress.RUNNING))


def work(proposal_id: UUID) -> None:
    """Make the proposal's draft, or record why there is none. It is safe to call twice."""
    with leases.holding(Proposal, proposal_id) as ours:
        running = ours.filter(status=Progress.RUNNING)
        if proposal := running.select_related("project", "endpoint", "asked_by").first():
            _make(proposal, running)


def _make(proposal: Proposal, running: QuerySet[Proposal]) -> None:
    try:
        if proposal.endpoint and (busy_with := health.builtin_model_progress(proposal.endpoint)):
            running.update(message=busy_with)
        else:
            _Attempt(proposal, running).make()
    except NoChange as nothing:
        running.update(status=Progress.NO_DRAFT, message=nothing.message)
    except OverBudget:
        running.update(status=Progress.NO_DRAFT, message="The skill's token budget is spent.")
    except (Refusal, CallFailed) as failure:
        running.update(status=Progress.FAILED, message=str(failure))
    except (InterfaceError, OperationalError):
        raise  # The sweep comes back to it.
    except Exception:
        logger.exception("Proposal %s failed", proposal.id)
        running.update(status=Progress.FAILED, message=OUR_FAULT)


class _Attempt:
    def __init__(self, proposal: Proposal, running: QuerySet[Proposal]) -> None:
        self.proposal, self.running, self.project = proposal, running, proposal.project
        self.skill: Skill | None = self.project.skills.filter(named(proposal.skill_name)).first()
        self.material, self.asker = ProposerInput(self.project), None
        if proposal.is_scheduled:
            self.actor = autonomy.scheduled_actor(self.project)
        else:
            self.actor = Actor.of(proposal.asked_by, self.project.slug, Channel.WORKER, Scope.WRITE)
        if proposal.endpoint:
            budget = autonomy.tokens_left(self.skill) if proposal.is_scheduled and self.skill else None
            self.asker = Asker(proposal.endpoint, self.material, budget=budget, spend=self._spend)

    def make(self) -> None:
        if self.proposal.of_a_cluster and self.proposal.cluster_id is None:
            raise Conflict("Its cluster was dissolved by an erasure. Start again from the new one.")
        self._study()
        if not (cards := self._cards()):
            raise NoChange(f"There is nothing to propose. {self._why_no_card()}")
        if self.proposal.method == Method.CARDS:
            raise NoChange(f"Its failures have {len(cards)} active card{pluralize(len(cards))}.")
        base = self._base()
        self._submit(self._change(base, cards), base)

    def _why_no_card(self) -> str:
        if not (failures := self._in_scope().count()):
            return "It has no failed run to learn from. Mark runs as failures, or attach uploaded runs to the skill."
        why = (
            f"Its {failures:,} failure{pluralize(failures)} gave no active card, and a guess is no lesson. Mark a "
            "failure with a note that says what the agent should have done, or have agents send users' corrections."
        )
        return why if self.asker else f"{why} With an endpoint, a model also compares failed runs with successful ones."

    def _spend(self, tokens: int) -> None:
        self.running.update(tokens=F("tokens") + tokens)

    def _in_scope(self) -> QuerySet[Run]:
        runs = self.material.runs().filter(success=False)
        if self.proposal.of_a_cluster:
            return runs.filter(member__cluster=self.proposal.cluster_id)
        return runs.filter(runs_of_skill(self.project, self.proposal.skill_name))

    def _our_cards(self) -> QuerySet[Card]:
        """A run that taught one skill can teach another."""
        cards = self.project.cards.filter(Q(skill=None) | Q(skill=self.skill) if self.proposal.skill_name else Q())
        # Earlier releases wrote guesses on cards.
        return cards.exclude(id__in=[card for card, lesson in cards.values_list("id", "lesson") if is_guess(lesson)])

    def _unstudied(self) -> Iterator[Run]:
        """Corrected ones first, or bare thumbs-downs would crowd them out. Then those that have no diagnosis."""
        carded = Contrast.objects.filter(card__in=self._our_cards(), failed=OuterRef("id"))
        has_new_note = (
            ~Q(note="") & Q(revised_at__isnull=False) & ~Exists(carded.filter(created_at__gte=OuterRef("revised_at")))
        )
        runs = self._in_scope().filter(~Exists(carded) | has_new_note)
        seen = up_to_date_diagnoses().filter(run=OuterRef("id"))
        runs = runs.alias(is_seen=Exists(seen), is_bare=Q(feedback="", note=""))
        skimmed, corrected = runs.filter(is_seen=False).order_by("is_bare", "-started_at")[:_MOST_SKIMMED], set()
        for run in filter(correction_of, skimmed.iterator(20)):
            corrected.add(run.id)
            yield run
        yield from runs.exclude(id__in=corrected).order_by("is_seen", "is_bare", "-started_at").iterator(20)

    def _study(self) -> None:
        for run in islice(self.material.admit(self._unstudied()), MOST_FAILURES):
            self._spend(0)
            found = diagnosis.diagnose(run, self.material, self.asker)
            if found is None or found.cause not in _NOT_THE_SKILL_S:
                drafting.draft_card(run, self.material, self.asker, skill=self.skill, actor=self.actor)

    def _cards(self) -> list[Card]:
        """Those with the most evidence first."""
        taught = Q(id__in=Contrast.objects.filter(failed__in=self._in_scope()).values("card"))
        wanted = taught if self.proposal.of_a_cluster else taught | Q(skill=self.skill)
        own = self._our_cards().filter(wanted, archived="")
        ranked = own.annotate(weight=Count("contrasts")).order_by("-weight", "created_at", "id")
        return [card for card in ranked if self._failures_of(card) or card.contrasts.filter(kind=Kind.ARMS)]

    def _failures_of(self, card: Card) -> list[Run]:
        """Those that may still be learnt from: a task may have joined the holdout, or a run be marked a success."""
        failed = self.material.runs().filter(contrasts_as_failed__card=card, success=False)
        runs = failed.order_by("task_hash", "received_at").distinct("task_hash")
        return list(islice(self.material.admit(runs.iterator(CASES_A_CARD)), CASES_A_CARD))

    def _wrong_answers(self, card: Card) -> list[str]:
        """The answer that was corrected, which is the last unless the feedback was on an earlier step."""
        runs = self._failures_of(card)
        found = ((run, correction_of(run) or correction_of(run, card.lesson)) for run in runs)
        return [run.messages[correction.answered_at - 1]["content"] for run, correction in found if correction]

    def _base(self) -> Version | None:
        return starting_point(self.skill) if self.skill else None

    def _change(self, base: Version | None, cards: Sequence[Card]) -> Change:
        bundle = (base and base.bundle()) or methods.new_skill(self.proposal.skill_name, cards)
        earlier = Edit.objects.filter(proposal__version__skill=self.skill, proposal__version__state__in=_NOT_AGAIN)
        offered = set(earlier.values_list("digest", flat=True))
        if self.proposal.method == Method.LESSONS:
            unspent = [card for card in cards if not _is_spent(card)]
            return methods.append_lessons(
                bundle, unspent, self.material, offered=offered, wrong_answers=self._wrong_answers
            )
        if self.asker is None:
            raise Conflict("Its endpoint was removed.")
        rejected = earlier.exclude(proposal__version__state__in=ON_ITS_WAY).select_related("proposal__version")
        return methods.reflect(
            bundle,
            cards,
            self.asker.ask,
            offered=offered,
            rejected=[edit.text for edit in rejected.order_by("-id")[: methods.MOST_LESSONS]],
            notes=pair_notes.for_proposer(self.skill)[: methods.MOST_LESSONS] if self.skill else [],
            is_wary=any(injections_in(run) for card in cards for run in self._failures_of(card)),
        )

    @transaction.atomic
    def _submit(self, change: Change, base: Version | None) -> None:
        lock_against_erasure(self.project.id)
        if not self.running.select_for_update().exists():
            return
        used = Card.objects.filter(id__in=[card.id for passage in change.passages for card in passage.cards])
        words = set(used.filter(archived="").select_for_update(no_key=True).values_list("id", "cue", "lesson"))
        if words != {(card.id, card.cue, card.lesson) for passage in change.passages for card in passage.cards}:
            raise Conflict("One of its cards was changed or erased meanwhile. Start again.")
        # A skill that was to be new may have been made meanwhile.
        if skill := self.project.skills.filter(named(self.proposal.skill_name)).first():
            self.skill = lock_skill(skill.id)
            # Now, since the audit log is locked before the source cases are added.
            Suite.objects.select_for_update(no_key=True).get(id=self.skill.suite_id)
        if base != self._base():
            raise Conflict("The skill changed meanwhile. Start again.")
        version = submissions.submit(
            change.bundle, actor=self.actor, name=self.proposal.skill_name, note=change.hypothesis, proposed=True
        )
        for passage in change.passages:
            (start, end), (old_start, old_end) = _span(passage.new, version), _span(passage.old, base)
            edit = self.proposal.edits.create(
                start=start,
                end=end,
                old_start=old_start,
                old_end=old_end,
                doubts=[_span(text, version) for text in passage.contradicts],
                digest=passage.digest,
            )
            edit.cards.set(passage.cards)
        for card in used:
            self._claim_fixes(card, version)
        writings = Entry.objects.filter(object_id__in=used.values("id"), action__in=("card.write", "card.edit"))
        version.coauthors.set(User.objects.filter(id__in=writings.exclude(channel=Channel.WORKER).values("actor_id")))
        used.update(skill=version.skill, last_used_at=Now())
        self.running.update(status=Progress.DRAFTED, version=version, base=base, message="")
        if self.proposal.is_scheduled:
            transaction.on_commit(lambda: autonomy.evaluate_if_allowed(version), robust=True)

    def _claim_fixes(self, card: Card, version: Version) -> None:
        suite = version.skill.suite
        # Nobody has vouched for a model's lesson, so it must not be the test of itself. Reviewers vote instead.
        rubric = "" if card.made_by == Maker.MODEL else f"The answer follows this: {card.lesson}"
        for run in self._failures_of(card):
            corrected = card.contrasts.filter(failed=run, kind=Kind.CORRECTION).first()
            correction = correction_of(run, corrected.difference) if corrected else None
            with suppress(Invalid, TooLarge):  # Its input is in the holdout, or no case can hold it.
                spec = case_of(run, correction, Role.SOURCE, rubric=rubric)
                case = suite.cases.filter(key=spec.key).first() or suites.add_case(
                    suite, spec, actor=self.actor, made_from=run
                )
                version.claims.add(case)


def _is_spent(card: Card) -> bool:
    """Whether it was published, and has no evidence since. It must not undo a later correction of the same fact."""
    published = card.edits.filter(proposal__version__state__in=SERVABLE)
    last = published.aggregate(at=Max("proposal__version__created_at"))["at"]
    return last is not None and not card.contrasts.filter(created_at__gt=last).exists()


def _span(text: str, version: Version | None) -> tuple[int, int]:
    start = version.instructions.rfind(text) if version else -1
    return (start, start + len(text)) if start >= 0 else (0, 0)
