"""A browser view of a run, a twin or a dataset, which writes corrections."""
