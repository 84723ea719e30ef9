# Two coupled tanks, each with its own agent and policy. The return is minus the sum of both levels'
# errors in cm, over 50 steps.
target:
  factory: lexci.targets.examples.tanks:CoupledTanks
  simulator: true
  max_episode_steps: 50
  observation_names:
    - left level [cm]
    - left setpoint [cm]
    - left neighbour [cm]
    - right level [cm]
    - right setpoint [cm]
    - right neighbour [cm]
  action_names: ["left pump [%]", "right pump [%]"]
policies:
  left: {agents: [left]}
  right: {agents: [right]}
algorithm: {preset: efficient}
replay: {mode: independent}  # or lockstep
validation: {every_steps: 250}
stop: {steps: 1000}
