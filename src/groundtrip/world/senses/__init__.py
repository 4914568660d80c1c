"""Find a recording's touch, force, load and inertial sensors, fit how each errs, and predict them."""
