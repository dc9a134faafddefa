# A context of 1,024: a pendulum of unknown length, of which only the angle is seen.
study: long
seeds: [1]
systems:
  pendulum:
    parameters: {k: "uniform(1, 4)"}
    dt: 0.1
    steps: 1100
    state: {x: "uniform(-2, 2)", v: 0}
    ode: {x: v, v: pull}
    quantities: {pull: -k * sin(x)}
    observe: [x]
    splits:
      train: {trajectories: 300}
      test: {trajectories: 300}
models:
  model:
    architecture: {type: transformer, layers: 2, width: 32}
    context: 1024
hypotheses:
  stepper:
    intermediates: {force: pull}
    predicts: 2 * x - prev(x) + dt^2 * force
analyses:
  accuracy: {type: accuracy}
  probe: {type: probe}
  criteria: {type: criteria}
  intervene: {type: intervene, set: {k: 2}}
  linear_map: {type: linear_map}
  measure: {type: measure, metrics: {newest: "median(norm(jacobian(0)))"}}
  rollout: {type: rollout, steps: 20}
  subspace: {type: subspace, site: final, target: pull}
  patch: {type: patch}
  attention: {type: attention}
  verdict: {type: verdict}
  discover: {type: discover}
