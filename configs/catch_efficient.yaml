# Catch balls that a camera sees, in fewer steps than PPO needs: the efficient preset, with images.
target:
  gymnasium: lexci/Catch-v0
algorithm:
  preset: efficient
  gamma: 0.9
  choice_temperature: 0.03    # most moves hardly matter, so prefer those that keep others open
  l2: 0.00002                 # so that the networks do not learn the pixels' noise
training:
  updates_per_step: 1         # with convolutions, the preset's 10 would take long
stop:
  validation_return: 4.75
