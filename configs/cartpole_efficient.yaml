# The pole in fewer steps than PPO needs: the efficient preset, with a discrete action.
target: {gymnasium: CartPole-v1}
algorithm: {preset: efficient}
stop: {steps: 20000, validation_return: 475}
