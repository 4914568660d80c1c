"""Behavior grounding: sources of motion, and the demos made from them."""
