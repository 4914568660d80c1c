"""World and behavior, varied independently on the conveyor stand-in."""
