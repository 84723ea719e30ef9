# Balance a pole by pushing a cart left or right: PPO with discrete actions.
target:
  gymnasium: CartPole-v1
algorithm:
  name: ppo
  batch_size: 125
  actor_learning_rate: 2e-3
stop:
  validation_return: 475
