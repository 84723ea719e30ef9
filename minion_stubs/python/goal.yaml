target:
  factory: ./goal.py:make
  # kwargs: {port: /dev/ttyUSB0}
  simulator: true            # remove this line when the target drives real hardware
  max_episode_steps: 25
  observation_names: ["x [mm]", "y [mm]", "goal x [mm]", "goal y [mm]"]
  action_names: ["speed x [mm/s]", "speed y [mm/s]"]

# Hardware needs a clock, unless its step() waits for one. Without it, steps follow at once.
# realtime: {period: 0.1}

postprocess:
  her: {strategy: future, copies: 4}

# Hardware needs these two stated, since they cost bench time and the warm-up acts at random.
exploration: {warmup_steps: 200}
validation: {every_steps: 500, episodes: 10}

stop: {steps: 5000, validation_success_rate: 1}
