"""Plan motion from the true scene, with no demos."""
