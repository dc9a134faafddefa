# No hypothesis yet: let the library of general algorithms say what the model computes.
study: open-question
title: What does the model compute?
extends: explain

systems:
  pendulum:
    parameters:
      stiffness: uniform(1, 4)
    dt: 0.3
    steps: 32
    state:
      theta: uniform(-2, 2)
      omega: uniform(-0.5, 0.5)
    ode:
      theta: omega
      omega: -stiffness * sin(theta)

models:
  small:
    context: 8
