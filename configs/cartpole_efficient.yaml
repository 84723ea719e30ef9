# The pole in fewer steps than PPO needs: the efficient preset, with a discrete action.
target:
  gymnasium: CartPole-v1
algorithm:
  preset: efficient
  gamma: 0.99  # a drifting cart leaves the track only after 100 steps or more
  tau: 0.05  # so that the critics learn of that sooner
stop: {steps: 20000, validation_return: 475}
