"""Cameras, and the renderers that draw through them."""
