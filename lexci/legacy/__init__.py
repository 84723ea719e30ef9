"""LExCI 2: the gateway for its minions, and its configs, policies and files."""
