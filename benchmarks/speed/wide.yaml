# 256 features: heat that spreads around a ring of cells, at an unknown rate.
study: wide
seeds: [1]
systems:
  ring:
    parameters: {rate: "uniform(0.05, 0.4)"}
    steps: 48
    state: {u: "normal(0, 1, size=256)"}
    map: {u: u + rate * curvature}
    quantities:
      curvature: concat(u[1:], u[:1]) - 2 * u + concat(u[255:], u[:255])
    splits:
      train: {trajectories: 300}
      test: {trajectories: 300}
models:
  model:
    architecture: {type: transformer, layers: 2, width: 32}
    context: 12
hypotheses:
  stepper:
    intermediates: {flux: rate * curvature}
    predicts: u + flux
analyses:
  accuracy: {type: accuracy}
  probe: {type: probe}
  criteria: {type: criteria}
  intervene: {type: intervene, set: {rate: 0.2}}
  linear_map: {type: linear_map}
  measure: {type: measure, metrics: {newest: "median(norm(jacobian(0)))"}}
  rollout: {type: rollout, steps: 20}
  subspace: {type: subspace, site: final, target: rate}
  patch: {type: patch}
  attention: {type: attention}
  verdict: {type: verdict}
  discover: {type: discover}
