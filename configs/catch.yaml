# Catch balls that a camera sees: convolutions, one trunk for policy and value, and an action mask.
target:
  gymnasium: lexci/Catch-v0
algorithm:
  name: ppo
  shared_trunk: true
  hidden: [64]
  activation: relu
  batch_size: 125
  gamma: 0.9
stop:
  validation_return: 4.75
