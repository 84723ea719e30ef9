"""The schedules, the jobs that they make, and the board that hands those out."""
