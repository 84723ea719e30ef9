# Hold a flow at its setpoint through a driver of your own. As it stands, it simulates the valve.
target:
  signals:
    driver: ./driver.py:Card   # YOURS, like all of this section
    options: {channel: Dev1}   # the driver's arguments
    signals:
      flow: {unit: l/min, range: [-5, 150]}      # a value outside its range is a fault
      valve: {unit: "%", range: [0, 100]}
    observations: [flow]
    actions:
      valve: [0, 100]
    safe: {valve: 0, enable: false}
    resetting: {valve: 54, enable: true}
    ready: {flow: [30, 60]}
    settle_seconds: 1
    running: {enable: true}
    heartbeat: heartbeat       # lexci counts it up, and the plant closes the valve when it stops
    plant_heartbeat: cycles    # the plant counts it up, and lexci ends the episode when it stops
    stale_seconds: 0.5
  max_episode_steps: 180

realtime: {period: 0.1}

# YOURS: the setpoints that the loop will meet, and the error that counts as "there".
task:
  track:
    flow:
      reference: {steps: [25, 65], hold_seconds: [5, 7]}
      tolerance: 1

safety:
  observation_limits: {flow: [null, 120]}
  rest_action: 54            # where the valve stands when an episode begins

# Hardware needs this stated, since it costs bench time.
validation: {every_steps: 540, episodes: 2}

stop: {steps: 1080}
