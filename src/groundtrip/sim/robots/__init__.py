"""Robot models, their effectors and their kinematics."""
