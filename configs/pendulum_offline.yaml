# Learns the pendulum from an earlier run's episodes, with no new step. The simulator only validates.
# Record them first: lexci-master pendulum --run-dir pendulum-logs
target:
  gymnasium: Pendulum-v1
recordings: {prefill: pendulum-logs}
training: {schedule: offline}
stop: {updates: 50000, validation_return: -200}
