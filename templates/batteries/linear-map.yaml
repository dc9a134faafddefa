# Probes, linear maps, rollouts and subspaces, with and without noise. Add a system, and hypotheses.
seeds: [1, 2, 3]

models:
  noiseless:
    architecture: {type: transformer, layers: 2, width: 32, bias: false, activation: silu, init: gpt2}
    context: 2
    training: {steps: 1500, supervise: last}
  noisy:
    like: noiseless
    training: {steps: 800, noise: 10%}  # of each feature's deviation
  long:
    like: noisy
    context: 16
    training: {batch: 32, supervise: all}

analyses:
  fit:
    type: accuracy
  readout:
    type: probe
    position: last
  elm:
    type: linear_map
  terms:
    type: measure
    title: The size of each term
    samples: 900
    plots:
      - type: scatter
        x: norm(obs)
        y:
          newest: norm(linear_map(0) @ obs)
          previous: norm(linear_map(1) @ prev(obs))
          positional: norm(positional_term())
        ylabel: size of the term
        log: y
  steps:
    type: measure
    title: The predicted step against the true one
    position: last
    metrics:
      step_slope: slope(next(obs) - obs, pred - obs)
    plots:
      - {type: scatter, x: next(obs) - obs, y: pred - obs, reference: next(obs) - obs, fit: true}
  drift:
    type: rollout
  components:
    type: subspace
    models: [noiseless, noisy]
    components: 16

profiles:
  quick:
    seeds: [1]
    models.noiseless.training.steps: 500
    models.noisy.training.steps: 300
