"""From recordings to objects, goals and a task."""
