# A system that nothing was tuned on, with one analysis of each type and the default recipe.
study: vanderpol
seeds: [1, 2]
systems:
  circuit:
    parameters: {mu: "uniform(0.5, 2)"}
    dt: 0.1
    steps: 60
    state: {x: "uniform(-2, 2)", v: "uniform(-2, 2)"}
    ode: {x: v, v: pull}
    quantities:
      pull: mu * (1 - x^2) * v - x
    splits:
      train: {trajectories: 2000}
      test: {trajectories: 2000}
models:
  small:
    architecture: {type: transformer, layers: 2, width: 24}
    context: 12
    training: {steps: 1000}
hypotheses:
  euler:
    intermediates: {acceleration: pull}
    predicts: [x + dt * v, v + dt * acceleration]
  coast:
    intermediates: {change: obs - prev(obs)}
    predicts: obs + change
analyses:
  accuracy: {type: accuracy}
  probe: {type: probe, targets: [mu, pull]}
  criteria: {type: criteria}
  intervene: {type: intervene, hypotheses: [euler], set: {mu: 1}}
  linear_map: {type: linear_map}
  measure:
    type: measure
    metrics: {slope: "slope(pull, (pred[1] - v) / dt)"}
    plots: [{type: scatter, x: pull, y: "(pred[1] - v) / dt"}]
  rollout: {type: rollout, steps: 40}
  subspace: {type: subspace, site: final, target: pull, components: 20}
  patch: {type: patch}
  attention: {type: attention}
  verdict: {type: verdict}
  discover: {type: discover, target: "(pred[1] - v) / dt", terms: [x, v, mu * v, mu * x^2 * v]}
  inductive_bias: {type: inductive_bias}
