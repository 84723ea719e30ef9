# PPO on 32 pendulums that one minion steps at once. A cycle has an episode of each.
target:
  gymnasium: lexci/VectorPendulum-v0
  vectorized: true
  copies: 32
algorithm:
  name: ppo
  activation: relu
  batch_size: 400
  actor_learning_rate: 2e-3
  gamma: 0.95
  gae_lambda: 0.9
training:
  steps_per_cycle: 6400
validation:
  every_steps: 6400
stop:
  steps: 500000
  validation_return: -200
