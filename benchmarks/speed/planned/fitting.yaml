# Analyses that train or fit inside, analyses that are resampled, and a module of the user's.
study: fitting
seeds: [1]
systems:
  well:
    parameters: {depth: "uniform(0.5, 1.5)"}
    dt: 0.1
    steps: 200
    state: {x: "uniform(-1, 1)", v: "uniform(-1, 1)"}
    ode: {x: v, v: depth * (x - x^3) - 0.3 * v}
    diffusion: {v: 0.2}
    splits:
      train: {trajectories: 6000}
      test: {trajectories: 1000}
models:
  recurrent:
    architecture: {type: gru, layers: 1, width: 96}
    context: 24
    training: {steps: 400}
  own:
    architecture: {type: python, build: "gated.py:build", sites: [first, second]}
    context: 28
    training: {steps: 600}
hypotheses:
  smoother:
    start: {estimate: obs}
    fit: {gain: 0.8, mix: "eye(2)"}
    intermediates:
      estimate: prev(estimate) + gain * (obs - prev(estimate))
    predicts: mix @ estimate
analyses:
  verdict: {type: verdict}
  inductive_bias: {type: inductive_bias, tasks: 6}
  resampled_probe: {type: probe, targets: [depth], split: train}
  resampled_formula: {type: discover, split: train, models: [own]}
