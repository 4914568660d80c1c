"""Fit the servos, and the spread of worlds around them."""
