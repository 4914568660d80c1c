"""What the task planner can do with a hand: carry, push, work a joint, lead, pour, and hand over."""
