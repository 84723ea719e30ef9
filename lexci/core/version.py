"""The version of lexci, where every package can import it without a cycle."""

__version__ = "0.1.0"
