"""An episodic task with masked actions, small enough to solve by hand."""

# Waiting pays, but only for who then leaves. The bribe is not allowed at the door.
ERRAND = {
    "state": ["door", "door", "door", "hall", "hall", "hall"],
    "action": ["leave", "wait", "wait", "leave", "wait", "bribe"],
    "probability": [1, 0.9, 0.1, 1, 1, 1],
    "next_state": ["out", "hall", "door", "out", "hall", "door"],
    "reward": [0.5, 0, 0, 3, -1, -2],
    "terminated": [True, False, False, True, False, False],
}
DISCOUNT = 0.9
OPTIMAL_ACTIONS = {"door": "wait", "hall": "leave"}
