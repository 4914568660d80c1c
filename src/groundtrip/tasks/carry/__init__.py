"""Pick and place, the conveyor, and their mishaps."""
