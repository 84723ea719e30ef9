"""How many steps learning takes, and how well it ends."""
