"""What a run writes to its folder, and how it picks that up again."""
