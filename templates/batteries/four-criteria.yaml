# The four criteria over a sweep of model sizes. Add a system, and hypotheses with intermediates.
seeds: [1, 2, 3]

models:
  grid:
    architecture: {type: transformer, norm: none}
    training: {lr: 1e-2, steps: 1000}
    sweep:
      architecture.layers: [1, 2]
      architecture.width: [4, 8, 16]

analyses:
  fit:
    type: accuracy
  readout:
    type: probe
  table:
    type: criteria

profiles:
  quick:
    seeds: [1]
    models.grid.training.steps: 400
