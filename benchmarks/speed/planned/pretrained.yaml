# Fixed weights, so every analysis is resampled.
study: pretrained
seeds: [1]
systems:
  beats:
    parameters: {slow: "uniform(0.2, 0.4)", fast: "uniform(0.8, 1.3)"}
    dt: 1
    steps: 220
    solution:
      x: sin(slow * t) + 0.5 * sin(fast * t)
models:
  chronos:
    architecture: {type: chronos, name: amazon/chronos-bolt-tiny}
    context: 128
analyses:
  accuracy: {type: accuracy, samples: 1000}
  probe: {type: probe, targets: [slow, fast], sites: ["encoder.?"], samples: 800}
  rollout: {type: rollout, steps: 80}
