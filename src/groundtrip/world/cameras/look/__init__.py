"""Fit how the robot looks through a camera: its colors and textures, the light, the shadow and the sensor."""
