"""A wrist camera from the outline of the fingers."""
