# A plant in awkward units, with every default untouched: watts from 2,000 to 6,000, kelvins near
# 1,100, pascals near 101,325, and rewards of up to 5,000 a step.
# The best constant power validates at about 241,000, and a tuned state feedback at 486,000.
target:
  gymnasium: lexci/Oven-v0
  observation_names: ["oven [K]", "heater [K]", "setpoint [K]", "air pressure [Pa]"]
  action_names: ["power [W]"]
stop: {steps: 5000}
