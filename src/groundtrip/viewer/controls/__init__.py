"""The controls that write corrections, a group to a file."""
