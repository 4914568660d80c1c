"""What a task's English text says is done. It only chooses among what the joints and the video allow."""

import re
from dataclasses import dataclass

from groundtrip.data.episode import Recording

_VERBS = {
    "carry": "pick|place|put|move|grab|grasp|take|lift|drop|sort|transfer|bring|carry|set|insert|pass|hand|give",
    "stack": "stack",
    "push": "push|slide|shove|nudge",
    "joint": "open|close|shut|pull",
    "fold": "fold",
    "pour": "pour|empty",
    "other": "unfold|wipe|stir|sweep|scoop|lay|tie|untie|screw|unscrew|twist|turn|press|cut|hang|flip|throw|route|drag",
}
_CLAUSE_START = r"(?:^|[,;.:]|\b(?:and|then|please)\b)\s*"
_ONTO_A_THING = r"\bon top of\b|\bon(?:to)? (?:\w+ ){1,3}?(?:block|cube|brick|one)\b"
_JOINTS = {"slide": "drawer", "lid": "laptop|lid|book", "hinge": "door|fridge|microwave|oven|gate"}
_LIMP = "towel|cloth|napkin|tissue|shirt|duvet|fabric|rag|rope|cord|cable|string"


@dataclass(frozen=True)
class Wording:
    verbs: frozenset[str] = frozenset()  # Keys of `_VERBS`. With none, the text says nothing.
    joint: str | None = None  # The kind that it names.
    limp: str | None = None  # The soft thing that it names.

    @staticmethod
    def of(text: str) -> "Wording":
        text = "" if text == Recording.task else re.sub(r"[\s_]+", " ", text[:500].lower()).strip()
        text = re.sub(r"\b(open|close) (the |your )?(gripper|jaw|hand)\b", "", text)
        verbs = {kind for kind, words in _VERBS.items() if re.search(rf"{_CLAUSE_START}({words})(s|ing)?\b", text)}
        verbs |= {"stack"} if "carry" in verbs and re.search(_ONTO_A_THING, text) else set()
        joints = (kind for kind, words in _JOINTS.items() if re.search(rf"\b({words})s?\b", text))
        limp = re.search(rf"\b({_LIMP})(?=s?\b)", text)
        return Wording(frozenset(verbs), next(joints, None), limp[1] if limp else None)

    def allows(self, verb: str) -> bool:
        return verb in self.verbs or not self.verbs
