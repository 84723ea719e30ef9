# Hold a flow at its setpoint through a PLC on OPC UA. Start the simulated one first: python plant.py
target:
  opcua:
    address: opc.tcp://127.0.0.1:4840   # YOURS, like all of this section
    signals:                   # by id or by browse path; the server has the types and the units
      flow: "ns=2;s=Valve.Flow"
      cycles: "nsu=urn:lexci:valve;s=Valve.Cycles"
      valve: /Objects/Valve/Opening
      enable: /Objects/Valve/Enable
      heartbeat: /Objects/Valve/Heartbeat
    # For a server with a login:
    # user: lexci
    # password_file: ~/.plc-password
    # server_certificate: ./plc.der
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
