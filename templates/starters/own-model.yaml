# Your own PyTorch model. Run it with --trust-code.
study: own-model
title: Does a causal convolution find a spring's frequency?
seeds: [1, 2]

systems:
  spring:
    parameters:
      omega: uniform(1, 3)
    dt: 0.3
    steps: 24
    state:
      x: uniform(-1, 1)
      v: uniform(-1, 1)
    ode:
      x: v
      v: -omega^2 * x

models:
  mine:
    architecture:
      type: python
      build: own-model.py:build
      options: {width: 32}  # more keywords for build
      sites: [first, second]  # submodules whose outputs are (batch, time, features)
    context: 8
    training: {steps: 800}
    # For a model that is trained already: weights: mine.safetensors, and training: none
  transformer:
    context: 8
    training: {steps: 800, batch: 64}

analyses:
  fit:
    type: accuracy
  readout:
    type: probe
    targets: [omega]
  drift:
    type: rollout
