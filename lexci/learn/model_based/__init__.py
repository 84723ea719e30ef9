"""The learner that trains an actor through an ensemble of plant models."""
