"""Runs: stages that are chained, cached and resumed."""
