"""Fit objects, and the trackers that report them."""
