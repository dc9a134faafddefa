# Does a transformer doing regression in context use the slope? (the oscillator paper's test bed)
study: regression
title: Does a transformer doing regression in context use the slope?
question: >-
  "How Do Transformers 'Do' Physics?" (2024) develops its criteria on y = w x. Is the slope w encoded,
  does that follow performance, and does writing another slope in change the prediction?
seeds: [1]

systems:
  line:
    title: Points on a line
    parameters:
      w: uniform(-0.75, 0.75)
    steps: 65
    inputs:
      x: uniform(-0.75, 0.75)
    quantities:
      y: w * x
    tokens: [x, y]
    predict: [y]
    splits:
      train: {trajectories: 5000}
      test: {trajectories: 2000}
      ood:
        trajectories: 2000
        parameters:
          w: choice(-1, 1) * uniform(0.75, 1)

models:
  grid:
    architecture: {type: transformer, heads: 1, norm: none, bias: true, activation: gelu, init: torch}
    context: 65
    normalise: none
    training: {optimizer: soap, lr: 1e-2, batch: 16, steps: 2000}
    sweep:
      architecture.layers: [1, 2, 3, 4, 5]
      architecture.width: [2, 4, 8, 16, 32]

hypotheses:
  slope:
    title: Find the slope, then multiply
    intermediates: {linear: w, quadratic: w^2}
    predicts: [w * x]

analyses:
  fit:
    type: accuracy
    title: Learning in context
    text: >-
      The paper's figure 10. The ood split has steeper slopes than any in training. A model whose error is
      that of guessing the mean has not left its first plateau, and counts against the claims about the median model.
    split: [test, ood]
  readout:
    type: probe
    title: Taylor probes for the slope
    text: The paper's figures 2, 3, 11 and 12.
    targets: [w]
    sweep: {degree: [1, 2, 5]}
  table:
    type: criteria
    title: The four criteria
    text: Explained variance is the left of the paper's figure 4.
  rewrite:
    type: intervene
    title: Writing in a slope of 0.5
    text: >-
      The right of the paper's figure 4. The paper gives no thresholds for its four outcomes; these are ours.
      An unedited model obeys in 13% of samples, by chance.
    set: {w: 0.5}
    where: abs(x) > 0.1 and step > 1
    define:
      implied: pred[0] / x
      right: mean(abs(implied - 0.5) < 0.1)
      mirrored: mean(abs(implied + 0.5) < 0.1)
      full: right > 0.75
      two_signed: not full and mirrored > 0.2 and right + mirrored > 0.5
      partial: not full and not two_signed and right > 0.3
    metrics:
      obeyed: right
      obeyed_up_to_sign: right + mirrored
      works: full
      partly_nonlinear: two_signed
      partly_linear: partial
      fails: not (full or two_signed or partial)
    plots:
      - {type: histogram, title: The slope that the edited model implies, x: implied, reference: 0.5, xlabel: implied slope}

claims:
  generalises:
    text: Out of distribution, the median model has a tenth of the error of guessing the mean.
    value: median(fit.mse(split='ood', layers='*', width='*') / fit.mse_mean_guess(split='ood', layers='*', width='*'))
    below: 0.1
  encoded:
    text: The best model encodes the slope linearly.
    value: max(readout.best_r2(degree=1, layers='*', width='*'))
    above: 0.9
  larger_encode_better:
    text: The widest models encode it better than the narrowest.
    value: mean(readout.best_r2(degree=1, layers='*', width=32)) - mean(readout.best_r2(degree=1, layers='*', width=2))
    above: 0
  small_do_not:
    text: Many models do not encode it (R² below 0.5 in over a quarter of them).
    value: mean(readout.best_r2(degree=2, layers='*', width='*') < 0.5)
    above: 0.25
  degree_two_suffices:
    text: Taylor probes gain little beyond degree 2.
    value: mean(readout.best_r2(degree=5, layers='*', width='*') - readout.best_r2(degree=2, layers='*', width='*'))
    below: 0.05
  follows_performance:
    text: Better models encode it better.
    value: table.correlation()
    above: 0.5
  follows_context:
    text: Along the context, error falls as the encoding improves.
    value: median(readout.context_correlation(degree=1, layers='*', width='*'))
    above: 0.5
  explains:
    text: The slope and its square explain most of some hidden state.
    value: table.explained()
    above: 0.5
  sometimes_works:
    text: Writing a slope in works in some models (how many).
    value: sum(rewrite.works(layers='*', width='*'))
    above: 0
    published: 4
  sometimes_two_signed:
    text: In some, it gives that slope with either sign (how many).
    value: sum(rewrite.partly_nonlinear(layers='*', width='*'))
    above: 0
    published: 2
  sometimes_partly:
    text: In some, it partly works (how many).
    value: sum(rewrite.partly_linear(layers='*', width='*'))
    above: 0
    published: 3
  mostly_fails:
    text: In most, it fails (the share).
    value: mean(rewrite.fails(layers='*', width='*'))
    above: 0.5
    published: 0.64

profiles:
  quick:
    models.grid.training.steps: 800
    models.grid.sweep: {architecture.layers: [1, 2], architecture.width: [2, 32]}
  published:
    models.grid.architecture.activation: gelu_tanh
    models.grid.training: {optimizer: adamw, lr: 1e-3, schedule: constant, warmup: 0, clip: 0, batch: 64, steps: 1.26e6}
    analyses.readout.protocol: published
    analyses.table.protocol: published
