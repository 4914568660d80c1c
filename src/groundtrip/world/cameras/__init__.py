"""Ground the visual world from a dataset's own videos, with no marker."""
