"""What a policy runs on, and the one loop that runs it."""
