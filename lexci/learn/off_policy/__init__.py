"""DDPG, TD3 and SAC: one learner, and the implementations of its update."""
