"""Try policies on rigs and robots, and store the trials."""
