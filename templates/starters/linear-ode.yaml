# A linear ODE under the four criteria.
study: linear-ode
title: Which method does a transformer use for a decaying spiral?
extends: four-criteria  # brings a sweep of models and the analyses; anything here overrides it
seeds: [1, 2]

systems:
  spiral:
    parameters:  # drawn once for each trajectory
      rate: uniform(0.5, 3)
      decay: uniform(0, 0.1)
      A: [[-decay, -rate], [rate, -decay]]
    dt: uniform(0.2, 1.5)
    steps: 17
    state:  # initial values
      x: uniform(-1, 1)
      y: uniform(-1, 1)
    linear: A  # d[x, y]/dt = A @ [x, y]

hypotheses:  # what each method would have to compute
  euler:
    intermediates: {M: A * dt}
  exponential:
    intermediates: {M: expm(A * dt)}
    predicts: M @ obs

claims:
  exponential_wins:
    text: The matrix exponential explains more of a hidden state than Euler's step does.
    value: table.explained(hypothesis='exponential') - table.explained(hypothesis='euler')
    above: 0
