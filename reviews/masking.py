"""Hide an output's mentions of the version that wrote it."""

import re
from collections.abc import Iterable

from skills.models import Version

MASK = "[version]"
_SHORTEST_DIGEST = 7


def mask(text: str, versions: Iterable[Version]) -> str:
    """Mask every mention of any of the versions, so that both sides are treated alike."""
    mentions = []
    for version in versions:
        declared = version.declared_version.lstrip("vV")
        labels = "|".join(re.escape(label) for label in (declared, str(version.number)) if label)
        mentions.append(rf"(?:(?<![a-z0-9])(?:v\.?|ver\.?|version|revision)|版本)[\s:：#]{{0,3}}v?(?:{labels})(?:\.0)*")
        mentions.append(rf"第\s?(?:{labels})\s?版")
        mentions.append(rf"(?<![a-z0-9]){version.digest[:_SHORTEST_DIGEST]}[0-9a-f]*")
        if declared.count(".") >= 2:  # 1.4.0 is a version even standing alone; 1.4 may be a price.
            mentions.append(rf"(?<![0-9.]){re.escape(declared)}")
    return re.sub(rf"(?:{'|'.join(mentions)})(?!\.?[0-9])", MASK, text, flags=re.IGNORECASE)
