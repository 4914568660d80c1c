"""What is checked, and repaired where it has one meaning, once a recording has been read."""
