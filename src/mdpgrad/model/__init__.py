"""The validated MDP, and the translation between users' labels and the engine's arrays."""
