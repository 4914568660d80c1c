"""Wrist cameras: where they sit on the hand, and what they see behind things."""
