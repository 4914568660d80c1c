"""Touch, force, motor load and inertial sensors: what each measures, where it sits, and how it errs."""
