# A dict of actions: a pedal, and a gear with a mask. Neither alone can hold every set speed.
target:
  gymnasium: lexci/Gearbox-v0
  action_names: [gear, pedal]
algorithm: {preset: efficient}
validation: {every_steps: 800, episodes: 20}
stop: {steps: 3200}
