"""Trials of policies on a rig."""
