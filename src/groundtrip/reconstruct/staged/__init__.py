"""Demos of anything but pick and place: what the hands touched, which task that is, and its replay."""
