"""Demos from plain video: what was moved, when, and from where to where. No robot is involved."""
