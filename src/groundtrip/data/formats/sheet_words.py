"""The words and numbers that people write in trial sheets."""

import re
import unicodedata
from functools import lru_cache

HEADERS = {
    "success": "successes success succeeded successful nsuccess nsuccesses numsuccess numsuccesses "
    "successcount issuccess realsuccess successreal successrate succes reussi reussite reussites erfolg erfolge "
    "exito exitos passed pass wins outcome result resultat ergebnis resultado ok status",
    "trials": "trials ntrials numtrials totaltrials attempts total n count episodes rollouts runs "
    "essais versuche intentos",
    "failures": "failures fails nfailures echecs",
    "policy": "policy policyname model checkpoint method controller agent algorithm politique modele modell modelo",
    "scenario": "scenario scenarioid scene seed initialcondition initialstate",
    "score": "score partialscore partial partialcredit scorepartiel progress",
    "slice": "slice condition split",
    "task": "task tache",
    "sim": "simsuccess successsim simsuccessrate",
    "evidence": "evidence",
}
YES = (
    "1 true t yes y success successful succeeded succes s pass passed ok oui vrai reussi reussite ja wahr erfolg "
    "si exito ✓ ✔ ✅"
)
NO = (
    "0 false f no n failure fail failed unsuccessful ko nok timeout non faux echec rate nein falsch fehler fallo ✗ ✘ ❌"
)
NO_SCORE = ("", "na", "nan", "none", "null")  # The first also stands for a dash.
EVIDENCE = {
    **dict.fromkeys(("real", "robot", "hardware", "realworld", "physical"), "real"),
    **dict.fromkeys(("twin", "sim", "simulation", "simulated", "simulator", "mujoco"), "twin"),
    "standin": "stand-in",
}
TOTALS = (
    "successes",
    "successrate",
    "total",
    "totals",
    "sum",
    "overall",
    "all",
    "average",
    "mean",
    "subtotal",
    "grandtotal",
    "summe",
    "gesamt",
)


@lru_cache(maxsize=4096)
def simple(text: str) -> str:
    """Lower case, without accents, spaces or punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if unicodedata.category(c)[0] in "LNS")


def score_in(cell: str) -> float | None:
    """One trial's outcome from 0 to 1, as a number or a word. None if it is neither."""
    number = number_in(cell)
    if number is not None:
        return number if 0 <= number <= 1 else None
    word = simple(cell)
    return 1.0 if word in YES.split() else 0.0 if word in NO.split() else None


def number_in(cell: str) -> float | None:
    text = cell.removeprefix("'").lower()
    if re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", text):
        return float(text.replace(",", "."))
    return None


def ratio_in(cell: str) -> tuple[float, float] | None:
    """Successes and trials, from a cell like 16/24."""
    ratio = re.fullmatch(r"(\d{1,9}) ?(?:/|of|sur) ?(\d{1,9})", cell)
    return (float(ratio[1]), float(ratio[2])) if ratio else None
