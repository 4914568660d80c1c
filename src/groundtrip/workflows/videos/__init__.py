"""From videos of a person to a robot's demos, a scene and a policy."""
