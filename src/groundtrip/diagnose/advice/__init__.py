"""Changes to the senses, the bench and the controller: what they are, and what each would gain."""
