"""Everything that a project holds of one subject. The preview shows it, and erasure deletes it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash, subject_hash
from memoryhub.audit.models import Note
from memoryhub.campaigns.models import Attempt, Campaign, Memo
from memoryhub.evals.models import Artifact, Case, FrozenCase, LabelledPair, Trial
from memoryhub.evals.specs import Role
from memoryhub.evolution.models import Card, Contrast, Edit, Kind
from memoryhub.lib.errors import Invalid
from memoryhub.lib.redaction.redactor import as_contact
from memoryhub.memory.models import Alias, Memory, MemoryConflict, Recall, Revision, Subject
from memoryhub.privacy.identifying import (
    LEAST_NAME,
    Identifiers,
    Names,
    OthersData,
    is_distinctive,
    is_name,
    strings_in,
)
from memoryhub.privacy.remarks import ListedRemark, Remark, listed, notes_with, remarks_with
from memoryhub.runs.formats.annotations import ANNOTATIONS
from memoryhub.runs.mentions import Mentions, Redacted
from memoryhub.runs.models import Run
from reviews.blinding import Reader
from skills.models import File, Purpose, Skill, Suggestion, Use, Version

MOST_SEARCHES = 20
Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Whom to erase: by their id, or by its hash when only that is known."""

    subject: str = field(default="", repr=False)
    subject_hash: str = ""
    # More text that names them. It finds runs, entries and cases that have no subject.
    search: Collection[str] = field(default=(), repr=False)
    # Runs with no subject that were found, but are someone else's.
    spare: Collection[UUID] = ()
    # For a replay, which has no search texts and may lack what led to a row: the rows that were erased.
    found: Collection[UUID] = ()
    # Likewise, the keys of the remarks and the hashes of the audit entries whose text was erased.
    struck: Collection[str] = ()
    # Nobody saw a preview, so nothing is searched for their id: that would be a way to delete by any word.
    is_unchecked: bool = False

    def hash_in(self, project: Project) -> str:
        return self.subject_hash or subject_hash(project.id, self.subject)


class SubjectData:
    """Finds every row that a project holds of one subject, for a preview or an erasure."""

    def __init__(self, request: Request, actor: Actor) -> None:
        actor.require(Right.READ_MEMORY)
        if bool(request.subject.strip()) == bool(request.subject_hash):
            raise Invalid("Give either `subject` or `subject_hash`.")
        if len(request.search) > MOST_SEARCHES or not all(is_name(text.strip()) for text in request.search):
            raise Invalid(f"Search for {MOST_SEARCHES} texts at most, of {LEAST_NAME} letters or more.")
        self.project: Project = actor.project
        self._reader = Reader(actor)
        self.hash = request.hash_in(self.project)
        self.subject: Subject | None = self.project.subjects.filter(hash=self.hash).first()
        self.name = request.subject or self._stored_name()
        self._search = [text.strip() for text in request.search]
        aliases = Alias.objects.filter(subject=self.subject).values_list("hash", flat=True)
        contacts = filter(None, map(as_contact, [*self._search, self.name]))
        self._contacts = {*aliases, *(contact_hash(self.project.id, contact) for contact in contacts)}
        # An id such as "alice" or "guest" can stand in text that is about someone else.
        self._sure_names = [] if request.is_unchecked else [*self._search, *filter(is_distinctive, [self.name])]
        self._is_unchecked = request.is_unchecked
        self._spare, self._found, self._struck = request.spare, Q(id__in=request.found), request.struck

    @cached_property
    def runs_without_subject(self) -> QuerySet[Run]:
        """Runs with no subject that mention them, recalled for them or gave an entry of theirs, spared or not."""
        runs = self.project.runs.filter(subject_hash="")
        # For an address that only such runs mention, `find` gives the address's own hash.
        mentioning = Q(mentions__overlap=[*self._contacts, self.hash])
        named = self._naming(runs, "external_id", "task", "feedback", "note", "messages", *ANNOTATIONS, contacts=False)
        named += [run for text in self._sure_names for run in Mentions(self.project.id).runs_that_held(text, runs)]
        served = Q(id_hash__in=self.project.recalls.filter(subject_hash=self.hash).values("run_hash"))
        sources = Q(id_hash__in=self.project.memories.filter(subject__hash=self.hash).values("run_hash"))
        return runs.filter(mentioning | Q(id__in=named) | served | sources | self._found).defer("messages", "parts")

    @cached_property
    def run_hashes(self) -> list[str]:
        found = self.runs_without_subject.exclude(id__in=self._spare).values("id")
        runs = self.project.runs.filter(Q(subject_hash=self.hash) | Q(id__in=found))
        return list(runs.values_list("id_hash", flat=True))

    @property
    def runs(self) -> QuerySet[Run]:
        return self.project.runs.filter(id_hash__in=self.run_hashes)

    @cached_property
    def memories(self) -> QuerySet[Memory]:
        """Their entries, and those with no subject that came from their runs or name them."""
        unowned = self.project.memories.filter(subject=None)
        named = self._naming(
            unowned, "content", "conditions", "key", "thread", "metadata", "tags", "revisions__content"
        )
        derived = Q(subject=None) & (Q(run_hash__in=self.run_hashes) | Q(id__in=named)) | self._found
        return self.project.memories.filter(derived | Q(subject=self.subject) if self.subject else derived)

    @property
    def recalls(self) -> QuerySet[Recall]:
        return self.project.recalls.filter(self._theirs)

    @cached_property
    def cases(self) -> QuerySet[Case]:
        return self._made_of_them(Case.objects.filter(suite__project=self.project))

    @cached_property
    def frozen_cases(self) -> QuerySet[FrozenCase]:
        cases = FrozenCase.objects.filter(experiment__suite__project=self.project)
        return self._made_of_them(cases) | cases.filter(id__in=self._named_by_agents(cases) + self._recalled_in(cases))

    @cached_property
    def labelled_pairs(self) -> QuerySet[LabelledPair]:
        pairs = self.project.labelled_pairs.all()
        named = self._naming(pairs, "source", "input", "first", "second", "expected", "rubric")
        return pairs.filter(Q(id__in=named) | self._found)

    @cached_property
    def cards(self) -> QuerySet[Card]:
        """The cards that their data taught, or that name them. Each goes whole, as its words may be theirs."""
        taught = Q(origins__overlap=[self.hash, *self.run_hashes]) | Q(case__in=self.frozen_cases)
        ids = list(Contrast.objects.filter(taught, card__project=self.project).values_list("card", flat=True))
        named = self._naming(self.project.cards.all(), "cue", "lesson", "contrasts__difference")
        return self.project.cards.filter(Q(id__in=ids + named) | self._found)

    @cached_property
    def suggestions(self) -> QuerySet[Suggestion]:
        """The suggestions that their runs support, or that quote them."""
        suggestions = self.project.suggestions.all()
        supported = list(suggestions.filter(runs__in=self.runs).values_list("id", flat=True))
        quoting = self._quoting(suggestions, "id", "reason", "files")
        return suggestions.filter(Q(id__in=supported + quoting) | self._found)

    @cached_property
    def campaigns(self) -> QuerySet[Campaign]:
        """The campaigns that used their cases or quote them. Each goes whole: any attempt may stem from those."""
        campaigns = Campaign.objects.filter(skill__project=self.project)
        ran = self.frozen_cases.values("experiment")
        used_them = Q(frozen_setup__in=ran) | Q(batches__experiment__in=ran)
        ids = list(campaigns.filter(used_them).values_list("id", flat=True))
        ids += self._quoting(Attempt.objects.filter(campaign__in=campaigns), "campaign", "hypothesis", "changes")
        ids += self._quoting(Memo.objects.filter(campaign__in=campaigns), "campaign", "request", "value")
        return campaigns.filter(Q(id__in=ids) | self._found)

    @property
    def drafted_versions(self) -> QuerySet[Version]:
        """The versions that a proposer made of their cards, or a campaign of their cases."""
        of_cards = Q(id__in=Edit.objects.filter(cards__in=self.cards).values("proposal__version"))
        return Version.objects.filter(of_cards | Q(id__in=self.campaigns.values("version")))

    @property
    def uses(self) -> QuerySet[Use]:
        return Use.objects.filter(version__skill__project=self.project, subject_hash=self.hash)

    @cached_property
    def identifiers(self) -> Identifiers:
        memories, runs = (
            self.project.memories.exclude(id__in=self.memories),
            self.project.runs.exclude(id__in=self.runs),
        )
        names = Names(self.project, self.hash, [] if self._is_unchecked else [self.name, *self._search], self._contacts)
        return Identifiers(
            names, self.memories, self.runs, OthersData(memories, runs), Redacted(self.project, self.runs)
        )

    @cached_property
    def remarks(self) -> list[Remark]:
        return remarks_with(self.identifiers, self.project, also=self._struck)

    @cached_property
    def notes(self) -> QuerySet[Note]:
        """The audit notes that quote them, or give a reason for what was done to their entries and cards."""
        conflicts = MemoryConflict.objects.filter(Q(newer__in=self.memories) | Q(older__in=self.memories))
        about = Q(entry__object_id__in=self.memories.values("id")) | Q(entry__object_id__in=conflicts.values("id"))
        about |= Q(entry__object_id__in=self.cards.values("id")) | Q(entry__hash__in=self._struck)
        if self.subject:
            # Entries that were deleted earlier are known only by the log.
            about |= Q(details_json__contains=str(self.subject), entry__action="memory.delete")
        return notes_with(self.identifiers, self.project, about=about)

    @property
    def listed_remarks(self) -> list[ListedRemark]:
        return listed(self.remarks, self.notes, self._reader)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "memories": self.memories.count(),
            "revisions": Revision.objects.filter(memory__in=self.memories).count(),
            "recalls": self.recalls.count(),
            "trajectories": len(self.run_hashes),
            "outcomes": self.uses.count(),
            "cases": self.cases.count(),
            "evaluated_cases": self.frozen_cases.count(),
            "outputs": Trial.objects.filter(case__in=self.frozen_cases).exclude(output="").count(),
            "produced_files": Artifact.objects.filter(trial__case__in=self.frozen_cases).count(),
            "labelled_pairs": self.labelled_pairs.count(),
            "cards": self.cards.count(),
            "suggestions": self.suggestions.count(),
            "campaigns": self.campaigns.count(),
            "remarks": len(self.remarks),
            "audit_notes": self.notes.count(),
        }

    @property
    def ids(self) -> list[UUID]:
        """The ids of the rows to erase, which a replay is given as `found`."""
        cases = (self.cases, self.frozen_cases, self.labelled_pairs)
        each = (self.runs, self.memories, *cases, self.cards, self.suggestions, self.campaigns)
        return [row_id for rows in each for row_id in rows.values_list("id", flat=True)]

    @property
    def struck(self) -> list[str]:
        """The keys of the remarks and audit notes to erase, which a replay is given as `struck`."""
        return [*(remark.key for remark in self.remarks), *self.notes.values_list("entry__hash", flat=True)]

    @cached_property
    def skills(self) -> list[dict[str, str]]:
        """The skills for a person to check, and perhaps purge, each with why. Erasure changes no version."""
        tested = Q(suite__in=self.cases.values("suite")) | Q(suite__in=self.frozen_cases.values("experiment__suite"))
        whys = {skill.name: "It had cases made from their data." for skill in Skill.objects.filter(tested)}
        drafted = self.drafted_versions.values_list("skill__name", "number")
        whys |= {name: f"v{number} was drafted from their runs." for name, number in drafted}
        adopted = self.suggestions.exclude(version=None).values_list("name", "version__number")
        whys |= {name: f"v{number} was suggested from their data." for name, number in adopted}
        for name, labels in self._quoting_versions():
            whys[name] = f"The text of {', '.join(labels)} may quote them."
        return [{"name": name, "why": why} for name, why in sorted(whys.items())]

    @property
    def _theirs(self) -> Q:
        return Q(subject_hash=self.hash) | Q(run_hash__in=self.run_hashes)

    def _stored_name(self) -> str:
        if self.subject:
            return self.subject.external_id
        shown = self.project.runs.filter(subject_hash=self.hash).values_list("subject", flat=True).first()
        return shown if shown and subject_hash(self.project.id, shown) == self.hash else ""

    def _made_of_them(self, cases: QuerySet[Row]) -> QuerySet[Row]:
        named = self._naming(cases.filter(subject_hash=""), "key", "input", "expected", "checks", "environment", "tags")
        # A card that two runs taught is the rubric of the failed one's source case, whoever's that is.
        taught = self.project.cards.filter(contrasts__origins__overlap=[self.hash, *self.run_hashes])
        kin = Contrast.objects.filter(card__in=taught, kind=Kind.RUNS).values_list("origins", flat=True)
        lessons = Q(role=Role.SOURCE, run_hash__in=[key for origins in kin for key in origins])
        return cases.filter(self._theirs | Q(id__in=named) | lessons | self._found)

    def _named_by_agents(self, cases: QuerySet[FrozenCase]) -> list[UUID]:
        """An agent that ran elsewhere had real tools, and may have met someone whom the case does not name."""
        ran_elsewhere = ~Q(experiment__imported_from="") | Q(experiment__behaviour__has_key="runner")
        trials = Trial.objects.filter(ran_elsewhere, case__in=cases)
        named = trials.filter(id__in=self._naming(trials, "output", "steps", "flaw")).values_list("case", flat=True)
        names = Names(self.project, self.hash, self._sure_names, self._contacts)
        files = Artifact.objects.filter(trial__in=trials).values_list("trial__case", "path", "content").iterator(5)
        texts = ((case, f"{path}\n{bytes(content).decode(errors='ignore')}") for case, path, content in files)
        return [*named, *(case for case, text in texts if names.found_in(text))]

    def _recalled_in(self, cases: QuerySet[FrozenCase]) -> list[UUID]:
        """A safety rerun is given shared memory, and may repeat it."""
        trials = Trial.objects.filter(case__in=cases, experiment__evaluation__purpose=Purpose.RERUN)
        return self._quoting(trials, "case", "context", "output", "steps")

    def _quoting(self, rows: QuerySet, key: str, *columns: str) -> list[Any]:
        found = rows.values_list(key, *columns).iterator(chunk_size=50)
        return self.identifiers.found_in((row_key, texts) for row_key, *texts in found)

    def _naming(self, rows: QuerySet, *columns: str, contacts: bool = True) -> list[Any]:
        names = Names(self.project, self.hash, self._sure_names, self._contacts if contacts else ())
        if self._is_unchecked or not (likely := names.likely_in(*columns)):
            return []
        found = rows.filter(likely).values_list("id", *columns).iterator(chunk_size=50)
        return [row_id for row_id, *texts in found if any(map(names.found_in, strings_in(texts, with_keys=True)))]

    def _quoting_versions(self) -> Iterator[tuple[str, list[str]]]:
        files = File.objects.filter(version__skill__project=self.project)
        rows = files.values_list("version__skill__name", "version__number", "content").iterator(20)
        texts = (((name, number), bytes(content).decode(errors="ignore")) for name, number, content in rows)
        for name, versions in groupby(sorted(set(self.identifiers.found_in(texts))), key=itemgetter(0)):
            yield name, [f"v{number}" for _, number in versions]
