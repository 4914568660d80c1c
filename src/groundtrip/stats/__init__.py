"""Intervals and tests for trial counts."""
