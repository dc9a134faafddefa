study: spring
seeds: [1, 2]
systems:
  spring:
    parameters:
      omega: uniform(1, 3)
      tag: uniform(0, 1)
      A:
      - [0, 1]
      - [-omega^2, 0]
    dt: 0.3
    steps: 16
    state: {x: 'uniform(-1, 1)', v: 'uniform(-1, 1)'}
    linear: A
    splits:
      train: {trajectories: 400}
      test: {trajectories: 400}
models:
  small:
    architecture: {layers: 1, width: 8}
    context: 4
    training: {steps: 60, batch: 32}
hypotheses:
  exact:
    intermediates: {M: expm(A * dt)}
    predicts: M @ obs
analyses:
  fit: {type: accuracy}
claims:
  learns: {value: fit.mse(), below: 10}
