# Swing a pendulum up with PPO, which needs many more steps than the off-policy learners.
target:
  gymnasium: Pendulum-v1
algorithm:
  name: ppo
  activation: relu
  batch_size: 125
  actor_learning_rate: 2e-3
  gamma: 0.95
  gae_lambda: 0.9
stop:
  validation_return: -200
