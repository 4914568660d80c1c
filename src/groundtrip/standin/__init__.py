"""A simulator with hidden faults and a synthetic operator, used where a robot would be. It is not real."""
