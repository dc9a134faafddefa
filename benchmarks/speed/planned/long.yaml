# A context of 800.
study: long
seeds: [1]
systems:
  duffing:
    parameters: {damping: "uniform(0.05, 0.3)"}
    dt: 0.15
    steps: 880
    state: {x: "uniform(-1, 1)", v: "uniform(-1, 1)"}
    ode: {x: v, v: pull}
    quantities:
      pull: x - x^3 - damping * v + 0.3 * cos(1.2 * t)
    splits:
      train: {trajectories: 600}
      test: {trajectories: 300}
models:
  attends:
    architecture: {type: transformer, layers: 2, width: 40}
    context: 800
    training: {steps: 150, batch: 6}
hypotheses:
  euler:
    intermediates: {acceleration: pull}
    predicts: [x + dt * v, v + dt * acceleration]
analyses:
  accuracy: {type: accuracy}
  probe: {type: probe, targets: [damping, pull]}
  linear_map: {type: linear_map}
  rollout: {type: rollout, steps: 16}
  attention: {type: attention}
  verdict: {type: verdict}
