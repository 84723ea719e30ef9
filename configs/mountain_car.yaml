# A sparse task, where noise on the weights finds the goal and small noise on the action does not.
target:
  gymnasium: MountainCarContinuous-v0
algorithm: {gamma: 0.99}
exploration: {kind: parameter, sigma: 0.3, weight_sigma: 0.3, warmup_steps: 0}
validation: {every_steps: 4000, episodes: 5}
stop: {steps: 40000, validation_return: 90}
