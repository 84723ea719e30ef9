"""Starts minions and sweeps. Ray is loaded only in processes of their own."""
