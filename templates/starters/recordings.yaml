# Recordings from a CSV file.
study: recordings
title: What does a model learn from recorded swings?
seeds: [1, 2]

systems:
  swings:
    data:
      path: recordings.csv  # simulated, as a stand-in for your own
      trajectory: run  # leave this out for one long recording
      time: time
      columns: {theta: angle}  # name: header. Other columns go by their headers
    quantities:
      speed: (theta - prev(theta)) / dt
    observe: [theta]
    splits:  # shares of whole recordings
      train: {fraction: 0.6}
      test: {fraction: 0.4}

models:
  small:
    architecture: {type: transformer, layers: 2, width: 16}
    context: 6
    training: {steps: 800}

analyses:
  fit:
    type: accuracy
  readout:
    type: probe
    targets: [speed, length]
  elm:
    type: linear_map
  drift:
    type: rollout

claims:
  learns:
    text: The model is five times better than repeating its last input.
    value: fit.mse() / fit.mse_persistence()
    below: 0.2
