# Swing up a pendulum whose speed is not measured. With --set algorithm.gru_size=null it fails.
target:
  gymnasium: lexci/HiddenSpeedPendulum-v0
  observation_names: [cos, sin]
  action_names: ["torque [N m]"]
algorithm: {name: td3, gru_size: 32, batch_size: 32}
training: {updates_per_step: 0.5}
stop: {steps: 30000, validation_return: -200}
