"""What holds under faults, load and export."""
