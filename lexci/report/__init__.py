"""Reads run folders, and writes them as one HTML page."""
