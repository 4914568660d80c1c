"""`mujoco.sysid`, tuned: log parameters, kp from 17.8, held commands, a residual of our own and the SciPy back end."""

import mujoco
import numpy as np
from mujoco import rollout, sysid

from groundtrip.sim.robots.robot import substeps

START = {"kp": 17.8, "damping": 0.6, "armature": 0.028, "friction": 0.052}


class TunedSysid:
    def __init__(self, twin, episodes):
        self.fps, self.model = twin.fps, twin.robot.scene(twin.fps, None).compile()
        self.data, self.joints = mujoco.MjData(self.model), twin.robot.scored
        parameters, ones = sysid.ParameterDict(), np.ones(len(self.joints))
        for name, value in START.items():
            parameters.add(sysid.Parameter(name, *(np.log(value) * ones + shift for shift in (0, -4, 4))))
        parameters.add(sysid.Parameter("offset", 0 * ones, -0.2 * ones, 0.2 * ones))
        parameters.add(sysid.Parameter("delay", 0.03, 0.0, 0.3))

        def residual(x, _):
            return [(self.predict(e, x) - e.state)[:, self.joints].ravel() for e in episodes], None, None

        def jacobian(x):
            """Steps wide enough to see across stick-slip: with SciPy's own, the search stalls."""
            steps = np.concatenate([np.full(4 * len(ones), 0.02), 0.001 * ones, [0.001]])
            here, *there = (np.concatenate(residual(point, None)[0]) for point in (x, *(x + np.diag(steps))))
            return (np.array(there) - here).T / steps

        options = {"x_scale": "jac", "jac": jacobian, "ftol": 1e-3, "max_iters": 40}
        _, self.result = sysid.optimize(parameters, residual, optimizer="scipy", verbose=False, **options)

    def predict(self, episode, x=None):
        x = self.result.x if x is None else x
        model, joints, steps = self.model, self.joints, substeps(self.fps)
        kp, damping, armature, friction = np.exp(x[:-1].reshape(5, -1)[:4])
        model.actuator_gainprm[joints, 0], model.actuator_biasprm[joints, 1] = kp, -kp
        model.actuator_biasprm[joints, 2] = 0
        model.dof_damping[joints], model.dof_armature[joints], model.dof_frictionloss[joints] = (
            damping,
            armature,
            friction,
        )
        held, clock = np.repeat(episode.action, steps, axis=0), np.arange(len(episode) * steps) * model.opt.timestep
        control = np.column_stack(
            [np.interp(clock - x[-1], clock, c, left=s) for c, s in zip(held.T, episode.state[0], strict=True)]
        )
        control[:, joints] += x[:-1].reshape(5, -1)[4]
        first = np.concatenate([[0], episode.state[0], np.zeros(model.nv)])
        states, _ = rollout.rollout(model, self.data, first, control)
        return np.vstack([episode.state[0], states[0, steps - 1 : -1 : steps, 1 : 1 + model.nq]])

    def coverage(self, episodes):
        """Of the 90% band of rollouts drawn from the least-squares covariance."""
        jacobian, misses = self.result.jac, self.result.fun
        covariance = np.linalg.pinv(jacobian.T @ jacobian, rcond=1e-10) * misses.var()
        draws = np.random.default_rng(0).multivariate_normal(self.result.x, covariance, 39)
        draws = np.clip(draws, self.result.x - 1, self.result.x + 1)
        inside = []
        for episode in episodes:
            low, high = np.quantile([self.predict(episode, x) for x in draws], [0.05, 0.95], axis=0, method="weibull")
            inside.append(((low <= episode.state) & (episode.state <= high))[:, self.joints])
        return np.concatenate(inside).mean()
