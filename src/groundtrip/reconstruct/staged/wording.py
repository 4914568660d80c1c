"""What a task's English text says is done. It only chooses among what the joints and the video allow."""

import re
from dataclasses import dataclass

from groundtrip.data.episode import Recording

_VERBS = {
    "carry": "pick|place|put|move|grab|grasp|take|lift|drop|sort|transfer|bring|carry|set|insert|pass|hand|give|lay",
    "stack": "stack",
    "push": "push|slide|shove|nudge",
    "joint": "open|close|shut|pull|turn",
    "fold": "fold",
    "pour": "pour",
    "other": "unfold|wipe|stir|sweep|scoop|tie|untie|screw|unscrew|twist|press|cut|hang|flip|throw|route|drag",
}
_CLAUSE_START = r"(?:^|[,;.:]|\b(?:and|then|please|to)\b)\s*"
_ONTO_A_THING = r"\bon top of\b|\bon(?:to)? (?:\w+ ){1,3}?(?:block|cube|brick|one)\b"
_JOINTS = {"slide": "drawer", "lid": "laptop|lid|book", "hinge": "door|fridge|microwave|oven|gate"}
_COLORS = "red|green|blue|yellow|orange|purple|pink|black|white|gr[ae]y|brown"
_LIMP = "towel|cloth|napkin|tissue|shirt|duvet|fabric|rag|rope|cord|cable|string"


@dataclass(frozen=True)
class Wording:
    verbs: frozenset[str] = frozenset()  # Keys of `_VERBS`. With none, the text says nothing.
    joint: str | None = None  # The kind that it names.
    limp: str | None = None  # The soft thing that it names.
    onto: bool = False  # Whether it puts one thing on another.
    colors: tuple[str, ...] = ()  # In the order in which it names them.

    @staticmethod
    def of(text: str) -> "Wording":
        text = "" if text == Recording.task else re.sub(r"[\s_]+", " ", text[:500].lower()).strip()
        verbs = {kind for kind, words in _VERBS.items() if re.search(rf"{_CLAUSE_START}({words})(s|ing)?\b", text)}
        joint = next((kind for kind, words in _JOINTS.items() if re.search(rf"\b({words})s?\b", text)), None)
        limp = re.search(rf"\b({_LIMP})(?=s?\b)", text)
        verbs |= {"other"} if limp and re.search(rf"{_CLAUSE_START}lay\b", text) else set()
        verbs -= {"joint"} if "carry" in verbs and not joint else set()  # Such as "pull it out and put it down".
        colors = tuple(re.findall(rf"\b(?:{_COLORS})\b", text))
        return Wording(frozenset(verbs), joint, limp[1] if limp else None, bool(re.search(_ONTO_A_THING, text)), colors)

    def allows(self, verb: str) -> bool:
        return verb in self.verbs or not self.verbs
