"""LeRobot datasets, read and written with pyarrow alone."""
