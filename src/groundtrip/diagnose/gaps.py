"""Does this world transfer? Each check sets what was deployed beside what the twin was fitted to."""

from collections.abc import Iterator, Sequence

import numpy as np

from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.diagnose import checks
from groundtrip.diagnose.checks import Check
from groundtrip.sim.sensors import objects
from groundtrip.sim.sensors.tracker import TrackerModel
from groundtrip.sim.twin import Twin
from groundtrip.world.objects.tracking import belt_velocities, fit_sensor, tracker_noise
from groundtrip.world.servos.lags import misfit, tracks_in

LATE_FRAMES = 0.5
ERROR_FACTOR = 2.0  # Policies move otherwise than demos, so some more error is normal.
ERROR_FLOOR = np.radians(0.2)
BELT_SHARE = 0.12
TRACKER_LATE_S = 0.04
TRACKER_MOVED = 0.005
TRACKER_NOISIER = 2.5


def motion_checks(twin: Twin, deployed: Sequence[Episode], fitted: Sequence[Episode]) -> Iterator[Check]:
    """A lag that all joints share is the loop's. What is left after it is the servos'."""
    now = misfit(twin, tracks_in(twin, deployed))
    joints = twin.robot.scored
    usual = twin.measured.usual_error
    if usual is None:
        usual = misfit(twin, tracks_in(twin, fitted)).error
    if np.isnan(now.lags).all():
        return
    text = f"The arm runs {1000 * abs(now.lag):.0f} ms {'later' if now.lag >= 0 else 'earlier'} than the twin predicts."
    lags = dict(zip(twin.robot.joints, 1000 * now.lags, strict=True))
    yield Check(
        checks.LOOP_LATENCY,
        "timing",
        abs(now.lag) * twin.fps / LATE_FRAMES,
        text,
        {"lag_ms": 1000 * now.lag, "by_joint_ms": lags},
    )
    ratios = np.minimum(now.remaining, now.error) / (ERROR_FACTOR * usual + ERROR_FLOOR)
    worst = joints[int(np.argmax(ratios[joints]))]
    error, before = np.degrees([np.minimum(now.remaining, now.error), usual])
    text = (
        f"Apart from any lag, the twin misses {twin.robot.joints[worst]} by {error[worst]:.2f}°, "
        f"against {before[worst]:.2f}° in what it was fitted to."
    )
    values = {"joint": twin.robot.joints[worst], "error_deg": error[worst], "usual_deg": before[worst]}
    yield Check(checks.SERVOS, "dynamics", float(ratios[worst]), text, values)


def tracker_checks(twin: Twin, deployed: Sequence[Episode]) -> Iterator[Check]:
    known = twin.sensor or TrackerModel()
    if twin.belt:
        expected = np.linalg.norm(known.matrix @ twin.belt.velocity)
        speed = float(np.median(np.linalg.norm(belt_velocities(deployed, twin.fps), axis=1)))
        text = f"The belt runs at {100 * speed:.1f} cm/s, and the twin's at {100 * expected:.1f}."
        yield Check(checks.BELT, "dynamics", float(abs(speed / expected - 1)) / BELT_SHARE, text, {"speed_m_s": speed})
    noise = tracker_noise(deployed)
    text = f"The tracker's noise is {1000 * noise:.1f} mm, and the twin's {1000 * known.noise:.1f}."
    yield Check(
        "tracker noise", "perception", noise / (TRACKER_NOISIER * max(known.noise, 0.0004)), text, {"noise_m": noise}
    )
    fitted = fit_sensor(twin, deployed)
    if not fitted:
        return
    late = fitted.latency - known.latency
    text = f"The tracker reports {1000 * fitted.latency:.0f} ms late, and the twin's {1000 * known.latency:.0f}."
    yield Check(checks.TRACKER_LATENCY, "timing", abs(late) / TRACKER_LATE_S, text, {"later_ms": 1000 * late})
    places = np.concatenate([episode.extras[OBJECTS][::10, objects.XY] for episode in deployed])
    shift = np.mean(fitted.reported(places) - known.reported(places), axis=0)
    # With no tracker in the demos, the twin's own joint zeros are as much in doubt.
    doubt = (
        np.hypot(known.offset_spread, fitted.offset_spread)
        if twin.sensor
        else (twin.measured.unknown_at_tool_mm or 0) / 1000
    )
    text = (
        f"Held objects are reported {1000 * np.linalg.norm(shift):.1f} mm from where the twin's tracker would put them."
    )
    strength = np.linalg.norm(shift) / max(TRACKER_MOVED, 2.5 * doubt)
    yield Check(checks.TRACKER_OFFSET, "perception", float(strength), text, {"shift_mm": 1000 * shift})
