"""Where the twin's fidelity matters."""
