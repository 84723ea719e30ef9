# Discrete actions and a sparse goal. With --set postprocess.her=null it stays unsolved.
target:
  gymnasium: lexci/BitFlip-v0
postprocess:
  her: {strategy: future, copies: 4}
validation: {episodes: 100}
stop: {steps: 15000, validation_success_rate: 0.9}
