"""The example plants."""
