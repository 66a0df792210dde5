from skills.models.evaluations import DECIDING, MOST_REPEATS, Evaluation, Policy, Purpose, RerunSchedule, policy_of
from skills.models.suggestions import Fate, Suggestion
from skills.models.traffic import Canary, Observation, ServedAs, Use, Verdict
from skills.models.uploads import HeldFile
from skills.models.versions import (
    KIND_CHOICES,
    ON_ITS_WAY,
    SERVABLE,
    TRIGGER_CHOICES,
    UNDECIDED,
    File,
    Skill,
    State,
    Version,
    bundle_of,
    prefetch_live,
)
from skills.models.watches import Watch
