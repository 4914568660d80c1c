"""The scene, lifted from the video: its backgrounds, the carried objects, containers and distractors."""
