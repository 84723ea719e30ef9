target:
  factory: ./tracking.py:make
  # kwargs: {port: /dev/ttyUSB0}
  simulator: true            # remove this line when the target drives real hardware
  max_episode_steps: 180
  observation_names: ["temperature [degC]"]
  action_names: ["heater [%]"]

# YOURS: the setpoints that the loop will meet, and the error that counts as "there".
task:
  track:
    temperature:
      reference: {steps: [38, 56], hold_seconds: [10, 14]}
      tolerance: 0.5

# YOURS: the controller to beat. If you have none, write `pid: auto`.
baseline:
  pid:
    temperature: {action: heater, kp: 4.2, ki: 0.88, kd: 2.4}

# The minion enforces these itself, whatever the master says.
safety:
  observation_limits: {temperature: [null, 75]}   # beyond this the episode ends, with a penalty
  rest_action: 45            # where the heater stands when an episode begins
  # action_high: 90
  # action_rate: 100         # % a second

# Hardware needs a clock, unless its step() waits for one. Without it, steps follow at once.
# realtime: {period: 0.2}

# Hardware needs this stated, since it costs bench time.
validation: {every_steps: 360, episodes: 3}

stop: {steps: 1800}
