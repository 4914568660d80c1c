"""What a user sets by hand, in place of what was inferred."""
