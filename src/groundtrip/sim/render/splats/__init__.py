"""3D Gaussians, drawn on a CPU."""
