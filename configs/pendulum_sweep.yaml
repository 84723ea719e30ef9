# Which learning rate and discount swing up a pendulum in the fewest steps?
# Run it with: lexci sweep pendulum_sweep
target:
  gymnasium: Pendulum-v1
  observation_names: [cos, sin, "speed [rad/s]"]
  action_names: ["torque [N m]"]
validation: {every_steps: 200, episodes: 10, seed: 1000}
stop: {steps: 4000, validation_return: -200}
sweep:
  space:
    algorithm.critic_learning_rate: {log_uniform: [0.0001, 0.01]}
    algorithm.gamma: {grid: [0.9, 0.98]}
  samples: 4
  seeds: 3
  score: steps_to_goal
  early_stopping: {}
