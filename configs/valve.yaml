# Learn to control a flow through a sticky valve with dead time, noise and an unmeasured load.
target:
  gymnasium: lexci/Valve-v0
  observation_names: ["flow [l/min]", "setpoint [l/min]"]
  action_names: ["valve [%]"]
task:
  track:
    flow: {reference: setpoint, tolerance: 1}
validation: {every_steps: 600, episodes: 5}
stop: {steps: 1800}
