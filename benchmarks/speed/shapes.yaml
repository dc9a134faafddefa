# Models that training is timed on, under the default recipe unless they say otherwise.
study: shapes
seeds: [1]
systems:
  spring:
    parameters: {omega: "uniform(1, 3)"}
    dt: 0.2
    steps: 520
    state: {x: "normal(0, 1)", v: "normal(0, 1)"}
    ode: {x: v, v: -omega^2 * x}
models:
  long: {architecture: {type: transformer, layers: 2, width: 32}, context: 99}
  wide: {architecture: {type: transformer, layers: 2, width: 64}, context: 40}
  short: {architecture: {type: transformer, layers: 3, width: 24}, context: 8}
  pairs:
    architecture: {type: transformer, layers: 2, width: 32, bias: false, activation: silu}
    context: 2
    training: {batch: 512, supervise: last}
  narrow: {architecture: {type: transformer, layers: 2, width: 4, norm: none}, context: 64, training: {batch: 32}}
  wider: {architecture: {type: transformer, layers: 2, width: 128}, context: 16}
  longer: {architecture: {type: transformer, layers: 2, width: 32}, context: 512}
  # The kernels were not tuned on these.
  adamw: {architecture: {type: transformer, layers: 4, width: 48}, context: 20, training: {optimizer: adamw}}
  deep: {architecture: {type: transformer, layers: 5, width: 20}, context: 200}
analyses: {fit: {type: accuracy}}
