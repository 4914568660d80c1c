"""Recordings: formats, units, grasp events and audits. No simulator and no torch."""
