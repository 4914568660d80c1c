"""What the task planner can do with a hand: carry, push, and work a joint."""
