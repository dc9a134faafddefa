# A second-order force law under the linear map.
study: force-law
title: Does a transformer integrate a stiffening spring's force?
extends: linear-map  # brings three models and the analyses; anything here overrides it
seeds: [1, 2]

systems:
  spring:
    dt: 0.2
    steps: 64
    state:  # initial values
      x: uniform(-1.5, 1.5)
      v: uniform(-1, 1)
    ode:  # time derivatives
      x: v
      v: force
    quantities:
      force: -x - x^3  # put your own law here
    observe: [x]  # the model never sees the velocity

hypotheses:
  verlet:
    intermediates: {pull: force}
    predicts: 2*obs - prev(obs) + dt^2 * force
    linear_map: [2, -1]  # newest input first
  coast:
    predicts: 2*obs - prev(obs)

claims:
  extrapolates:
    text: Without noise, the previous position has Verlet's weight of -1.
    value: elm.jacobian_isotropic(model='noiseless', lag=1)
    within: [-1.1, -0.9]
