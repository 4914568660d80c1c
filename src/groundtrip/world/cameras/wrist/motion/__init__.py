"""A wrist camera from how the scene moves in its pictures."""
