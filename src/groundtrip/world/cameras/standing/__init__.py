"""Find the cameras that stand still, and with them the joints' signs and zeros."""
