"""Readers and writers of the files that recordings come in."""
