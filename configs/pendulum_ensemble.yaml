# Three learners take turns on the pendulum. Validation deploys the best.
target:
  gymnasium: Pendulum-v1
  observation_names: [cos, sin, "speed [rad/s]"]
  action_names: ["torque [N m]"]
ensemble: {members: 3, trial_episodes: 2}
stop: {steps: 20000, validation_return: -200}
