# A pretrained forecaster from the Hugging Face hub. It needs: pip install 'studyrunner[forecasters]'
study: forecaster
title: What does Chronos-Bolt compute on a sine wave?
seeds: [1]  # its weights are fixed, so intervals come from resampling trajectories

systems:
  wave:
    parameters:
      omega: uniform(0.4, 1.2)
      phase: uniform(0, 2 * pi)
    dt: 1
    steps: 112
    solution:
      x: sin(omega * t + phase)

models:
  chronos:
    architecture:
      type: chronos
      name: amazon/chronos-bolt-tiny  # or a folder
    context: 64

hypotheses:
  recurrence:
    title: The exact recurrence
    intermediates: {c: 2 * cos(omega)}
    predicts: c * obs - prev(obs)

analyses:
  fit:
    type: accuracy
    samples: 500
  readout:
    type: probe
    targets: [omega]
    sites: [embed, 'encoder.?', 'decoder.?']  # the patches' embedding, and each block's output
    samples: 1000
  drift:
    type: rollout
    steps: 48
  mechanism:
    type: verdict
    samples: 1000
