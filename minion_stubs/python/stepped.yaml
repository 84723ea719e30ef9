target:
  factory: ./stepped.py:make
  # kwargs: {port: /dev/ttyUSB0}
  simulator: true            # remove this line when the target drives real hardware
  max_episode_steps: 50
  observation_names: ["speed [rpm]", "setpoint [rpm]"]
  action_names: ["voltage [V]"]

# The minion enforces these itself, whatever the master says.
safety:
  observation_limits: {speed: [null, 3500]}   # beyond this the episode ends, with a penalty
  # action_high: 20
  # action_rate: 100         # volts a second, starting from rest_action
  # rest_action: 0
  # parameters: {setpoint: [500, 2500]}       # what a run's `parameters` may set on hardware

# Hardware needs a clock, unless its step() waits for one. Without it, steps follow at once.
# realtime: {period: 0.05}

# Hardware needs these two stated, since they cost bench time and the warm-up acts at random.
exploration: {warmup_steps: 200}
validation: {every_steps: 500, episodes: 5}

stop: {steps: 2000}
