# 100 features.
study: wide
seeds: [1]
systems:
  ring:
    parameters: {forcing: "uniform(6, 9)"}
    dt: 0.04
    steps: 80
    state: {x: "normal(2, 2, size=100)"}
    ode: {x: flow}
    quantities:
      flow: (roll(x, -1) - roll(x, 2)) * roll(x, 1) - x + forcing
    splits:
      train: {trajectories: 1500}
      test: {trajectories: 800}
models:
  attends:
    architecture: {type: transformer, layers: 2, width: 64}
    context: 8
    training: {steps: 400}
hypotheses:
  euler:
    intermediates: {rate: flow}
    predicts: x + dt * rate
analyses:
  accuracy: {type: accuracy}
  probe: {type: probe}
  criteria: {type: criteria}
  intervene: {type: intervene, set: {forcing: 8}}
  linear_map: {type: linear_map}
  measure: {type: measure, metrics: {gain: "median(norm(jacobian(1)))"}}
  patch: {type: patch}
  verdict: {type: verdict}
