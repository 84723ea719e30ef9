"""The off-policy update, compiled by Numba: many updates a call, outside the interpreter lock."""
