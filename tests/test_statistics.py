import itertools

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundtrip as gt
from groundtrip.stats.intervals import holm, trials_needed
from groundtrip.stats.replicates import mean_interval
from groundtrip.stats.sequential import boundary, false_verdicts, z_score


def counts(found):
    return {name: (score["successes"], score["trials"]) for name, score in found["policies"].items()}


def test_the_published_figures_come_out(cli, data):
    agreement = cli("compare", data / "trials/simpler/real_vs_sim.csv")["agreement"]
    for task, published in {"pick_coke_can": (0.031, 0.976), "move_near": (0.111, 0.855)}.items():
        found = agreement[f"google_robot_{task}"]
        assert (found["mmrv"], found["pearson"]) == pytest.approx(published, abs=0.002)
    better = {(p["a"], p["b"]): p["better"] for p in cli("compare", data / "trials/conveyor-paper.csv")["pairs"]}
    assert (better["real_only", "both"], better["real_only", "ungrounded"]) == ("both", None)
    [score] = cli("compare", *(data / "trials/so101-cube").glob("*.csv"), "--by", "probe")["policies"].values()
    assert [(s["successes"], s["trials"]) for s in (score, *score["slices"].values())] == [(21, 35), (21, 30), (0, 5)]


@pytest.mark.parametrize(
    "text",
    [
        "policy,success\na,1\na,0\na,1\nb,0\n",
        "Tuesday's trials\n\nModèle;Réussite\na;oui\na;Échec\nA;VRAI\nb;non\nTotal;2\n",
        "policy\tsuccesses\ttrials\na\t2\t3\nb\t0\t1\n",
        "policy,result\na,2/3\nb,0 of 1\n",
        "policy,success rate,n\na,67%,3\nb,0%,1\n",
        ",policy,outcome\n0,a,success\n1,a,fail\n2,a,success\n3,b,fail\n",
        "policy,env,successes,trials\na,real,2,3\na,sim,190,200\nb,real,0,1\n",
        "policy,successes,failures\na,2,1\nb,0,1\n",
        "policy,trials,success\na,1,1\na,2,0\na,3,1\nb,1,0\n",
    ],
)
def test_sheets_are_read_as_people_keep_them(cli, tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8-sig")
    assert counts(cli("compare", tmp_path / "t.csv")) == {"a": (2, 3), "b": (0, 1)}


def test_files_of_one_name_are_told_apart_and_counts_can_be_weights(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "t.csv").write_text("outcome,n\nsuccess,17\nfailure,3\n")
    assert counts(cli("compare", *tmp_path.glob("*/t.csv"), "--trials", "n")) == {"a-t": (17, 20), "b-t": (17, 20)}


def test_a_workbook_with_a_column_for_each_policy(cli, tmp_path):
    book = openpyxl.Workbook()
    for row in [("scene", "<old>", "new"), *((k, False, True) for k in range(7))]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    found = cli("compare", tmp_path / "t.xlsx", "--success", "<old>,new", "--out", tmp_path / "t.html")
    assert [(p["test"], p["better"], p["p_value"]) for p in found["pairs"]] == [("McNemar", "new", 2 / 2**7)]
    assert "<old>" not in (tmp_path / "t.html").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("policy,success\na,maybe\n", "Line 2"),
        ("policy,success\na,0.5\n", "Line 2"),
        ("policy,successes,trials\na,4,3\n", "Line 2"),
        ("policy,success\na,yes\na,\n", "empty cells"),
        ("policy,success\na,1,extra\n", "more cells"),
        ("policy,outcome,n\na,success,17\na,failure,3\n", "--trials"),
        ("trial,policy,verdict\n1,a,success\n2,a,fail\n", "--success"),
        ("policy,success,evidence\na,1,isaac\n", "real or sim"),
        ("policy,worked\na,1\n", "--success"),
    ],
)
def test_an_ambiguous_sheet_is_refused(refusal, tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    assert cause in refusal("compare", tmp_path / "t.csv")


@given(st.lists(st.lists(st.text('01,;"a%/. \n', max_size=5), max_size=4), max_size=5))
def test_no_sheet_crashes_the_reader(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("\n".join(["policy,success,trials,score", *map(",".join, rows)]))
    try:
        found = gt.compare([path])
    except gt.GroundtripError:
        return
    assert all(0 <= wins <= trials for wins, trials in counts(found).values())


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1, max_size=12), st.sampled_from(",;\t"))
def test_every_sound_sheet_is_counted_rightly(tmp_path_factory, trials, delimiter):
    path = tmp_path_factory.getbasetemp() / "sound.csv"
    lines = [f"policy{delimiter}success", *(f"{policy}{delimiter}{int(won)}" for policy, won in trials)]
    path.write_text("\n".join(lines))
    outcomes = {policy: [won for name, won in trials if name == policy] for policy, _ in trials}
    assert counts(gt.compare([path])) == {policy: (sum(wins), len(wins)) for policy, wins in outcomes.items()}


def test_the_boundarys_error_is_that_of_counting_every_outcome():
    outcomes = np.array(list(itertools.product((0, 1), repeat=14))).reshape(-1, 2, 7)
    sums, wins = outcomes.cumsum(axis=2), outcomes.sum(axis=(1, 2))
    passed = (np.abs(z_score(sums[:, 0], sums[:, 1], np.arange(1, 8))) >= boundary(7)).any(axis=1)
    worst = max((passed * p**wins * (1 - p) ** (14 - wins)).sum() for p in np.linspace(0.01, 0.5, 50))
    assert worst == pytest.approx(false_verdicts(boundary(7), 7), abs=1e-3)
    assert 0.02 < worst <= 0.05


def test_the_sequential_test_stops_when_it_can_tell_or_never_will():
    assert gt.sequential_test([False] * 9, [True] * 9, 40) == {"verdict": "b", "trials": 4, "budget": 40}
    assert gt.sequential_test([True, False], [False, True], 40)["verdict"] == "continue"
    assert gt.sequential_test([True, False] * 19, [False, True] * 19, 40)["verdict"] == "cannot tell"


def test_a_good_simulation_narrows_the_interval_and_a_wrong_one_does_not_move_it(cli, tmp_path):
    real = [k % 2 for k in range(50)]
    (tmp_path / "real.csv").write_text(
        "policy,scenario,success\n" + "".join(f"a,{k},{w}\n" for k, w in enumerate(real))
    )
    (tmp_path / "sim.csv").write_text("policy,scenario,success\n" + "".join(f"a,{k},{k % 2}\n" for k in range(2000)))
    found = cli("compare", tmp_path / "real.csv", "--sim", tmp_path / "sim.csv")
    assert 0.4 < found["assisted"]["a"]["low"] < 0.5 < found["assisted"]["a"]["high"] < 0.6
    always = gt.assisted_interval(real, [True] * 50, [True] * 1950)
    assert (always["low"], always["high"]) == pytest.approx(
        [found["policies"]["a"][end] for end in ("low", "high")], abs=0.01
    )


def test_holm_and_sample_sizes():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert trials_needed(0.5, 0.75, 0.05) == 66  # Fleiss's table gives 65 before rounding up.


def test_an_interval_widens_with_the_spread_between_seeds():
    alike = np.tile(np.arange(100) < 50, (1, 3, 1)).astype(float)
    apart = np.array([[np.arange(100) < wins for wins in (20, 50, 80)]], float)
    narrow, wide = (mean_interval(values, np.ones((1, 100), bool)) for values in (alike, apart))
    assert wide["low"] < 0.1 < 0.39 < narrow["low"]
