"""Reinforcement learning in a twin."""
