study: swing
title: Does it extrapolate?
seeds: [1, 2]
systems:
  swing:
    dt: 0.4
    steps: 8
    state: {x: 'uniform(-2, 2)', v: 'uniform(-1, 1)'}
    ode: {x: v, v: -sin(x)}
    observe: [x]
    splits:
      train: {trajectories: 400}
      test: {trajectories: 400}
models:
  small:
    architecture: {type: mlp, layers: 1, width: 16}
    context: 2
    training: {steps: 600, supervise: last}
hypotheses:
  pulled: {title: Verlet integration, predicts: 2*x - prev(x) - dt^2 * sin(x)}
  coasting: {predicts: 2*x - prev(x)}
analyses:
  fit: {type: accuracy}
  mechanism: {type: verdict}
claims:
  learns: {text: It beats a linear filter., value: fit.mse() / fit.mse_linear(), below: 1, headline: true, group: Prediction}
report:
  labels: {x: angle}
  key_figure: mechanism
