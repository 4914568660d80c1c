"""The servo law, and batches of worlds stepped under it."""
