# Balance a pole by pushing a cart left or right: PPO with discrete actions.
target:
  gymnasium: CartPole-v1
algorithm:
  name: ppo
stop:
  validation_return: 475
