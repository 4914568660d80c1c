"""Entities, goals and the task file."""
