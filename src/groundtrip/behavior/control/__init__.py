"""Model-predictive control: search in the twin, a moment ahead, again and again."""
