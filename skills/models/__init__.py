from skills.models.attachments import Attachment
from skills.models.evaluations import (
    DECIDING,
    FILES_ONLY,
    MOST_REPEATS,
    Evaluation,
    Policy,
    Purpose,
    RerunSchedule,
    evaluations_of,
    policy_of,
)
from skills.models.exchanges import Exchange
from skills.models.suggestions import Fate, Suggestion
from skills.models.totals import Quarter, StaleQuarter, Total
from skills.models.traffic import Canary, Observation, ServedAs, Use, Verdict
from skills.models.uploads import HeldFile
from skills.models.versions import (
    AWAITS_CHANGES,
    IN_EFFECT,
    KIND_CHOICES,
    MAY_GET_VOTES,
    ON_ITS_WAY,
    PASSED,
    SERVABLE,
    TRIGGER_CHOICES,
    UNDECIDED,
    Environment,
    File,
    Release,
    Skill,
    State,
    Version,
    bundle_of,
    has_a_model,
    named,
    prefetch_live,
)
from skills.models.watches import Watch
