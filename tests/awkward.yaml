# Constant targets, flat data, a context of 1, bins, tokens and empty plots, under every analysis.
extends: base.yaml
study: edge
seeds: [1]
systems:
  spring: {quantities: {one: 1, zero: 0*x}, splits: {train: {trajectories: 200}, test: {trajectories: 200}}}
  tok:
    parameters: {w: "uniform(-1,1)"}
    steps: 9
    inputs: {x: "normal(0,1,size=2)"}
    quantities: {y: w*sum(x)}
    tokens: [x, y]
    predict: [y]
  flat:
    dt: 1
    steps: 5
    solution: {x: 1, v: 0}
    splits: {train: {trajectories: 30}, test: {trajectories: 30}}
models:
  small: {system: spring, context: 8, training: {steps: 20}}
  one: {like: small, context: 1, architecture: {type: mlp}}
  binned: {like: small, bins: 8, architecture: {type: lstm}}
  raw: {like: small, training: none}
  tok: {system: tok, context: 5, training: {steps: 20}, bins: 6, architecture: {type: gru}}
  tok2: {system: tok, training: {steps: 20, supervise: last}, sweep: {architecture.width: [4, 8]}}
  flat: {system: flat, training: {steps: 5}}
hypotheses:
  exact: null
  c: {system: spring, intermediates: {k: one}, predicts: obs}
  o: {system: spring, intermediates: {k: omega, s: x - prev(x)}}
  l: {system: spring, linear_map: [2, -1]}
  back: {system: spring, predicts: "2*obs - prev(obs, 2)"}
  w: {system: tok, intermediates: {k: w}, predicts: w*sum(x)}
  f: {system: flat, intermediates: {k: x}, predicts: obs}
analyses:
  readout: {type: probe, models: [small, one, binned, raw], targets: [one, zero, obs]}
  p: {type: probe, degree: 3}
  t: {type: criteria}
  v: {type: verdict}
  d: {type: discover}
  s: {type: subspace}
  ib: {type: inductive_bias, tasks: 1, steps: 2}
  i: {type: intervene, models: [small, one, binned], set: {omega: 2*omega}}
  i2: {type: intervene, models: [tok, tok2], set: {w: 0}}
  r: {type: rollout, models: [small, one, binned, raw]}
  r2: {type: rollout, models: [flat]}
  e: {type: linear_map, models: [small, one, raw, flat]}
  m:
    type: measure
    metrics: {bad: mean(log(-1-x^2)), s: "slope(dt, x)"}
    plots: [{type: scatter, x: x, y: log(-1-x^2), log: xy}, {type: histogram, x: dt}, {type: binned, x: dt, y: x, fit: true}, {type: line, x: step, y: -x^2, log: y}, {type: histogram, x: -x^2, log: x}]
claims: null
