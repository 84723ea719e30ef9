# Swing a pendulum up with PPO, which needs many more steps than the off-policy learners.
target:
  gymnasium: Pendulum-v1
algorithm:
  name: ppo
  gamma: 0.9
validation:
  every_steps: 2000
stop:
  validation_return: -200
