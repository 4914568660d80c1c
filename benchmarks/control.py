"""MPC, reinforcement learning and gaits on stand-ins. Each twin is fitted to its stand-in's recordings alone."""

import os
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import QUICK_FIT, cpu_seconds, data, kept, main, share, show, stored
from mujoco.batch import MODEL_FIELDS, Batch
from threadpoolctl import threadpool_limits

import groundtrip as gt
from groundtrip.behavior.control.horizon import SEARCHES
from groundtrip.behavior.limits import tool_speeds
from groundtrip.diagnose.style import compare_styles
from groundtrip.evaluate.trials import draw_scenarios
from groundtrip.parallel import pool
from groundtrip.policy.reinforcement.finishing import median_seconds
from groundtrip.policy.reinforcement.handling import Handling
from groundtrip.policy.reinforcement.lesson import untaught
from groundtrip.policy.reinforcement.rounds import EPISODES, experience
from groundtrip.policy.reinforcement.walking import Walking
from groundtrip.rig.loop import rollout
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.twin import parse_range
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.operator import Operator
from groundtrip.standin.recorder import record_demos
from groundtrip.standin.task_operator import TaskOperator
from groundtrip.standin.task_rig import BASE_OFFSET
from groundtrip.threads import one_thread
from groundtrip.workflows.rigs import twin_and_task

SEEDS = tuple(map(int, os.environ.get("SEEDS", "1001,1002").split(",")))
TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
BROADLY = ("servo.kp=40%", "servo.kv=50%", "servo.delay=0:0.05", "servo.friction=0:0.5", "servo.armature=0.005:0.03")


def cloned(seed, task=None):
    """The run of `demo`: 15 of the operator's demos, and a policy co-trained with 300 more."""

    def make(out):
        generation = gt.Generation(300, recovery=0.25, seed=seed)
        settings = gt.RunSettings(task=task and TASKS / task, generation=generation, evaluation=gt.Evaluation(4))
        with pool(2) as executor:
            gt.demo(out, settings, seed=seed, executor=executor)

    return stored(f"run-{task or 'cube'}-{seed}", make)


@cache
def paired_twin(seed):
    demos = record_demos(gt.stand_in(seed, TASKS / "hand-over.toml"), 8, seed)
    return gt.fit(demos, robot_of(demos, base_offset=BASE_OFFSET), QUICK_FIT)


def tried(policy, make_rig, trials, spread=0.0):
    with pool(2) as executor, threadpool_limits(1):
        settings = gt.Evaluation(trials, spread, seed=7)
        return gt.evaluate_policies({"": policy}, make_rig, make_rig().task, settings, executor=executor).rollouts[""]


def successes(rollouts):
    return sum(one.outcome.success for one in rollouts)


def by_mpc(twin, path, seed, trials, search="auto"):
    return tried(gt.Mpc(twin, gt.load_task(path, twin), search), partial(gt.stand_in, seed, path), trials)


def show_share(name, rollouts, **targets):
    show(name, successes(rollouts) / len(rollouts), beside=f"{successes(rollouts)} of {len(rollouts)}", **targets)


def peg():
    for seed in SEEDS:
        rig = gt.stand_in(seed, TASKS / "peg.toml")
        operator, scenarios = TaskOperator(rig), draw_scenarios(rig.task, gt.Evaluation(30, 0.0, seed=7), rig.grippers)
        show_share(f"peg {seed}: the operator", rollout(rig, operator, scenarios, 750, operator.lengths), most=0.49)
        show_share(f"peg {seed}: MPC", by_mpc(gt.Twin.load(cloned(seed)), TASKS / "peg.toml", seed, 30), least=0.9)


def bar():
    for seed in SEEDS:
        show_share(f"bar {seed}: MPC", by_mpc(gt.Twin.load(cloned(seed)), TASKS / "bar.toml", seed, 20), least=0.9)


def tray():
    alone = kept("alone.toml")
    text = (TASKS / "tray.toml").read_text().replace("../tray.xml", (TASKS.parent / "tray.xml").as_posix())
    alone.write_text(text.replace('"both"', '"left"'))
    for seed in SEEDS:
        show_share(f"tray {seed}: both arms", by_mpc(paired_twin(seed), TASKS / "tray.toml", seed, 20), least=0.85)
        show_share(f"tray {seed}: one arm", by_mpc(paired_twin(seed), alone, seed, 8))


def searches():
    """On one core, against the stand-in's clock. The time includes the stand-in's own physics."""
    twin = gt.Twin.load(cloned(SEEDS[0]))
    SEARCHES["no search"] = lambda problem, knots, rng: knots  # What the strokes and the rubbing do alone.
    for name in ("bar", "peg"):
        for search in SEARCHES:
            rig = gt.stand_in(SEEDS[0], TASKS / f"{name}.toml")
            mpc = gt.Mpc(twin, gt.load_task(TASKS / f"{name}.toml", twin), search)
            scenarios = draw_scenarios(rig.task, gt.Evaluation(8, 0.0, seed=8), rig.grippers)
            with threadpool_limits(1):
                rollouts, spent = cpu_seconds(
                    rollout, rig, mpc, scenarios, round(rig.task.seconds * rig.fps), mpc.lengths
                )
            seconds = [len(one.episode) / rig.fps for one in rollouts]
            beside = f"{successes(rollouts)} of {len(rollouts)} succeed, in {np.median(seconds):.1f} s"
            show(f"{name} by {search}: CPU time over the robot's", spent / sum(seconds), most=1, beside=beside)


def reinforced(name, twin, task, clone, settings):
    """Returns the folder, and the minutes that it took unless it was kept."""
    began, was_kept = time.perf_counter(), kept(name).exists()
    with pool(2) as executor:
        out = stored(name, lambda out: gt.reinforce(twin, task, out, clone, settings, executor=executor))
    return out, np.nan if was_kept else (time.perf_counter() - began) / 60


def haste():
    for seed in SEEDS:
        run, rig = cloned(seed), gt.stand_in(seed)
        (twin, task), clone = twin_and_task(run), gt.ChunkPolicy.load(run)
        operator = Operator(rig)
        demos = rollout(
            rig, operator, draw_scenarios(rig.task, gt.Evaluation(40, 0.0, seed=7), ()), 750, operator.lengths
        )
        usual = median_seconds(rig.robot, demos, rig.fps)
        print(f"Stand-in {seed}: the operator takes {usual:.1f} s, at {_speed(rig, demos):.2f} m/s at most")
        policies = {"clone": clone}
        for style in (10, 1, 0) if seed == SEEDS[0] else (0,):
            settings = gt.Reinforcement(80, style, trials=20)
            policies[f"style {style}"] = gt.ChunkPolicy.load(
                reinforced(f"haste-{seed}-{style}", twin, task, clone, settings)[0]
            )
        for name, policy in policies.items():
            rollouts, is_exam = tried(policy, partial(gt.stand_in, seed), 100), name == "style 0"
            show_share(f"{name}: success", rollouts, least=0.95 if is_exam else None)
            seconds = median_seconds(rig.robot, rollouts, rig.fps)
            show(f"{name}: time over the operator's", seconds / usual, most=0.5 if is_exam else None)
            fastest = max(np.abs(np.diff(one.executed, axis=0)).max() for one in rollouts) * rig.fps
            show(f"{name}: fastest command over the motors' top speed", fastest / draw_hidden(seed).top_speed, most=1)
            show(f"{name}: peak tool speed over the operator's", _speed(rig, rollouts) / _speed(rig, demos))
            show(f"{name}: degrees from the operator's nearest path", _nearest_path(twin, rollouts, demos))


def _speed(rig, rollouts):
    return np.median([tool_speeds(rig.robot, one.episode.state, rig.fps).max() for one in rollouts])


def _nearest_path(twin, rollouts, demos):
    sides = [[one.episode for one in side[:20]] for side in (rollouts, demos)]
    return compare_styles(twin, *sides, sides[1], 0)["nearest_deg"]["a_to_b"]


def failures():
    """Of a stack and of a push, since the cube's co-trained policy seldom fails."""
    for seed, task in zip(SEEDS, ("stack.toml", "push.toml"), strict=False):
        _show_failures(f"{Path(task).stem}-{seed}", cloned(seed, task), partial(gt.stand_in, seed, TASKS / task))


def _show_failures(name, run, make_rig):
    clone = gt.ChunkPolicy.load(run)
    out, minutes = reinforced(name, *twin_and_task(run), clone, gt.Reinforcement())
    policy = gt.ChunkPolicy.load(out)
    before, after = (100 - successes(tried(one, make_rig, 100, 0.03)) for one in (clone, policy))
    show(f"{name}: failures, after over before", after / max(before, 1), most=0.5, beside=f"{before} to {after} of 100")
    in_twin = policy.record["reinforced"]
    show(f"{name}: success in the twin", share(in_twin["after"]), beside=f"before {share(in_twin['before']):.2f}")
    show(f"{name}: minutes", minutes, most=10)


def fitted_legs(seed):
    return gt.Twin.load(
        stored(f"legs-{seed}", lambda out: gt.fit(gt.legged_stand_in(seed).record()).save(out))
    ).on_its_feet()


def gait():
    stock = gt.stock_twin("quadruped", fps=50)
    broad = replace(stock, ranges={**stock.ranges, **dict(map(parse_range, BROADLY))})
    plain = gt.Walk(stock.robot, ground=None, payload=0.0)
    for seed in SEEDS:
        own = fitted_legs(seed)
        lessons = {
            f"fitted-{seed}": (own, gt.Walk(own.robot)),
            "stock": (stock, plain),
            "stock-broad": (broad, gt.Walk(stock.robot)),
        }
        for name, (twin, task) in lessons.items():
            out, minutes = reinforced(f"gait-{name}", twin, task, None, gt.Reinforcement(trials=20))
            rollouts, is_exam = tried(gt.Gait.load(out), partial(gt.legged_stand_in, seed), 100), twin is own
            errors = np.array([one.outcome.error for one in rollouts])
            flat_out = errors[[one.scenario.values["command.velocity"][0] == 1 for one in rollouts]]
            beside = f"{np.nanmean(flat_out):.3f} at 1 m/s; {successes(rollouts)} of 100 succeed"
            show(f"{name} on {seed}: error in m/s", np.nanmean(errors), most=0.1 if is_exam else None, beside=beside)
            show(f"{name} on {seed}: falls", np.isnan(errors).mean(), most=0.02 if is_exam else None)
            if is_exam:
                show(f"{name}: minutes", minutes, most=20)


def law():
    """Real recordings. Each run is held out in turn. The Go2's model stands in for the Go1's: no term reads it."""
    walks = gt.read(data("go1-walks"))
    robot = gt.load_robot(walks.names, data("go2-legs/go2.xml"), gains=(20, 0.5))
    for run in range(len(walks.episodes)):
        errors = gt.fit(gt.read(data("go1-walks"), hold_out=f"episode={run}"), robot).record["torque_rmse_nm"]
        beside = "{twin:.2f} against {nominal:.2f} N m".format(**errors)
        show(
            f"run {run}: torque error over nominal PD's", errors["twin"] / errors["nominal"], most=0.999, beside=beside
        )


def collection():
    """Against a bare batch that takes the same steps from the same states, a frame to a call."""
    legs, run = fitted_legs(SEEDS[0]), cloned(SEEDS[0])
    lessons = {
        "gait": Walking(legs, gt.Walk(legs.robot), np.zeros(3), "cpu"),
        "pick and place": Handling(*twin_and_task(run), gt.ChunkPolicy.load(run), gt.Reinforcement(physics="cpu")),
    }
    for name, lesson in lessons.items():
        play = partial(experience, lesson, untaught(lesson), np.full(lesson.outputs, 0.3), 0, range(1, 1 + EPISODES))
        with one_thread(), threadpool_limits(1):
            simulator, frames = _logged(play)
            spent = min(cpu_seconds(play)[1] for _ in range(3))
            bare = min(cpu_seconds(_bare, simulator, frames)[1] for _ in range(3))
        show(f"{name}: collection's speed over bare mujoco.batch", bare / spent, least=0.7)


_STATE = ("qpos", "qvel", "ctrl", "mocap_pos", "mocap_quat")


def _logged(play):
    frames, step = [], Simulator.step

    def logging(simulator, commands, ids=None):
        frames.append((simulator, ids, [simulator.batch.bind(name).copy() for name in _STATE]))
        step(simulator, commands, ids)

    Simulator.step = logging
    play()
    Simulator.step = step
    return frames[0][0], [frame[1:] for frame in frames]


def _bare(simulator, frames):
    model = simulator.batch.model
    batch = Batch(model, simulator.batch.nsim, nthread=1)
    for name in (name for name in MODEL_FIELDS if simulator.batch.expanded(name) is not None):
        batch.expand(name)[:] = simulator.batch.expanded(name)
    for ids, state in frames:
        for name, values in zip(_STATE, state, strict=True):
            batch.bind(name)[:] = values
        batch.step(ids, round(1 / (simulator.twin.fps * model.opt.timestep)))


if __name__ == "__main__":
    main(law, peg, bar, tray, searches, haste, failures, gait, collection)
