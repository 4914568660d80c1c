"""Where the twin's fidelity matters, and how one motion differs from another."""
