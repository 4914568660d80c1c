"""Turn a model file into the self-contained MJCF of a `Robot`."""
