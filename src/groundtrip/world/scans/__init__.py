"""From photos of an object or a bench to Gaussians, a collision shape, and a place beside the robot."""
