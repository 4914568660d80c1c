"""World grounding: fit a twin and say how far it can be trusted."""
