"""`advise`: try changes in a run's twin, and rank them."""
