"""Behavior grounding: sources of motion, and the demos made from them."""

from typing import Literal

BehaviorName = Literal["human", "planner", "mpc"]
SearchName = Literal["auto", "mppi", "sampling", "ilqg"]
