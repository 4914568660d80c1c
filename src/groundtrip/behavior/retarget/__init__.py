"""Bend an operator's demos to meet a new scene."""
