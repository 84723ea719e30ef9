"""The networks that learners train, and their optimiser."""
