"""What minions and operators talk to: the server, its services, and who is let in."""
