# Does a transformer trained on orbits learn Newton's law? (Arcadia Science, 2026)
study: kepler
title: Does a transformer trained on orbits learn Newton's law?
question: >-
  Probes read gravity from a transformer that sees two positions of a planet. Does it compute with it?
  "From Kepler-ish to Newton-ish" (Arcadia Science, 2026) found that training noise leads to a
  turn along a circle, and no noise to Verlet integration. This study repeats each of its results on
  several seeds, with controls.
seeds: [1, 2, 3]

systems:
  orbit:
    title: Orbits
    text: Bound orbits under an inverse-square force with GM = 1, each starting at its perihelion.
    parameters:
      e: uniform(0, 0.8)
      a: uniform(0.5, 2)
      theta: uniform(0, 2*pi)
      sense: 1
      perihelion: a * (1 - e)
      speed: sense * sqrt((1 + e) / perihelion)
    dt: 20/99
    steps: 100
    state:
      x: perihelion * cos(theta)
      y: perihelion * sin(theta)
      vx: -speed * sin(theta)
      vy: speed * cos(theta)
    ode:
      x: vx
      y: vy
      vx: Fx
      vy: Fy
    quantities:
      r: sqrt(x^2 + y^2)
      Fx: -x / r^3
      Fy: -y / r^3
      force: [Fx, Fy]
      F: norm(force)
      b: a * sqrt(1 - e^2)
      Ax: e * cos(theta)
      Ay: e * sin(theta)
    observe: [x, y]
    splits:
      train: {trajectories: 10000}
      test: {trajectories: 10000}
      clockwise: {trajectories: 1000, parameters: {sense: -1}}

models:
  noiseless:
    architecture: {type: transformer, layers: 2, width: 32, heads: 1, norm: layer, bias: false, activation: silu, init: gpt2}
    context: 2
    normalise: none
    training: {optimizer: soap, lr: 3e-3, batch: 512, steps: 3000, noise: 0, supervise: last}
  noisy:
    like: noiseless
    training: {steps: 1500, noise: 0.1}
  long:
    like: noisy
    context: 99
    training: {batch: 16, steps: 4000, supervise: all}

hypotheses:
  verlet:
    title: Verlet integration
    intermediates: {pull: force}
    predicts: 2*obs - prev(obs) + dt^2 * force
    linear_map: [2*eye(2), -eye(2)]
  circle:
    title: Turn along a circle
    intermediates: {turn: dt / r^1.5}
    predicts:
      - x*cos(turn) - y*sin(turn)
      - x*sin(turn) + y*cos(turn)

analyses:
  fit:
    type: accuracy
    title: Prediction error
    text: Every training orbit runs anticlockwise. An integrator would not care; a learned turn would.
    split: [test, clockwise]

  readout:
    type: probe
    title: Force or orbit shape?
    text: >-
      The paper's figure 3, held out. F, Fx and Fy are the force; a and b are the semi-axes, and Ax and Ay
      the Laplace-Runge-Lenz vector. Force depends on the newest position alone, so mind the controls.
    targets: [F, Fx, Fy, a, b, Ax, Ay]
    position: last
  readout_in_sample:
    like: readout
    title: The same probes, in sample
    text: By least squares, and scored as the paper does, on the windows that they were fitted to.
    models: [noisy, long]
    protocol: published
    ridge: 0
    samples: 1000

  elm:
    type: linear_map
    title: The equivalent linear map
    text: The paper's figures 2, 4a and 8a. Verlet integration weights the previous and newest position by (-1, 2).
    samples: 900
  terms:
    type: measure
    title: The size of each term
    text: The paper's figures 4b and 8b.
    models: [noisy, noiseless]
    samples: 900
    define:
      newest: norm(linear_map(0) @ obs)
      previous: norm(linear_map(1) @ prev(obs))
    metrics:
      newest_over_previous: median(newest / previous)
    plots:
      - type: scatter
        title: Terms of the linear map against radius
        x: r
        y: {newest: newest, previous: previous, positional: norm(positional_term())}
        ylabel: size of the term
        log: y

  rotation:
    type: measure
    title: Are the noisy model's matrices rotations?
    text: >-
      The paper's figure 5. A 2 x 2 matrix is a scale, a rotation generator and two shears; the score is
      the generator's share of the last three.
    models: [noisy]
    samples: 900
    define: &parts
      J: linear_map(0)
      K: linear_map(1)
      generator_J: (J[1, 0] - J[0, 1]) / 2
      generator_K: (K[1, 0] - K[0, 1]) / 2
      score_J: 2 * generator_J^2 / norm(J - trace(J) / 2 * eye(2))^2
      score_K: 2 * generator_K^2 / norm(K - trace(K) / 2 * eye(2))^2
    metrics:
      score_newest: median(score_J)
      score_previous: median(score_K)
      generator_with_force: corr(log(F), abs(generator_J))
    plots:
      - {type: histogram, title: Rotation scores, x: {newest: score_J, previous: score_K}, xlabel: rotation score}
      - {type: scatter, title: The rotation generator against radius, x: r, y: {newest: generator_J, previous: generator_K}, ylabel: rotation generator}

  turning:
    type: measure
    title: How far does it turn?
    text: The paper's figures 6 and 7. Angles are in radians.
    models: [noisy, noiseless]
    define:
      angle: abs(atan2(cross(obs, pred), dot(obs, pred)))
      true_angle: abs(atan2(cross(obs, next(obs)), dot(obs, next(obs))))
      circular: dt / r^1.5
      outward: norm(pred) - r
      true_outward: next(r) - r
    metrics:
      circular_slope: slope(circular, angle)
      circular_corr: corr(circular, angle)
      true_slope: slope(true_angle, angle)
      true_corr: corr(true_angle, angle)
      radial_slope: slope(true_outward, outward)
    plots:
      - {type: scatter, title: Turn against the inverse square of radius, x: 1 / r^2, y: {truth: true_angle, model: angle}, ylabel: angle of one step}
      - {type: scatter, title: Change in radius, x: true_outward, y: outward, reference: true_outward, xlabel: true change in radius, ylabel: predicted change}
      - {type: scatter, title: Turn against that of a circular orbit, x: circular, y: angle, reference: circular, fit: true, xlabel: angle on a circular orbit, ylabel: predicted angle}
      - {type: scatter, title: Turn against the true one, x: true_angle, y: angle, reference: true_angle, fit: true, xlabel: true angle, ylabel: predicted angle}

  gravity:
    type: measure
    title: Is the departure from coasting gravity?
    text: The paper's figure 9. The kick is the acceleration that the prediction implies.
    models: [noisy, noiseless]
    define:
      kick: (pred - 2*obs + prev(obs)) / dt^2
      alignment: dot(kick, force) / (norm(kick) * F)
    metrics:
      cosine: median(alignment)
      exponent: slope(log(r), log(norm(kick)))
    plots:
      - {type: histogram, title: The kick's direction, x: alignment, xlabel: cosine between the kick and gravity}
      - {type: scatter, title: The kick's size, x: r, y: norm(kick), log: xy, reference: F, fit: true}

  supply:
    type: measure
    title: Which terms supply the kick?
    text: >-
      The paper's figure 10, in units of the true pull. Gravity needs the radial parts to add up to 1
      and the tangential parts to 0.
    models: [noiseless]
    samples: 900
    define:
      content: (linear_map(0) @ obs + linear_map(1) @ prev(obs) - 2*obs + prev(obs)) / dt^2
      positional: positional_term() / dt^2
      content_radial: dot(content, force) / F^2
      positional_radial: dot(positional, force) / F^2
      content_tangential: cross(force, content) / F^2
      positional_tangential: cross(force, positional) / F^2
    metrics:
      content_share: median(content_radial)
      positional_share: median(positional_radial)
      tangential_slope: slope(content_tangential, positional_tangential)
    plots:
      - {type: scatter, title: Radial parts, x: content_radial, y: positional_radial, color: r, reference: 1 - content_radial}
      - {type: scatter, title: Tangential parts, x: content_tangential, y: positional_tangential, color: r, reference: -content_tangential}
      - {type: binned, title: Radial parts against radius, x: r, y: {content: content_radial, positional: positional_radial}, reference: 1, ylabel: share of the true pull}

  residuals:
    type: measure
    title: What is left after coasting
    text: The paper's figure 11. J and K are the newest and previous position's matrices, less those of coasting.
    models: [noiseless]
    samples: 900
    define:
      <<: *parts
      J: linear_map(0) - 2*eye(2)
      K: linear_map(1) + eye(2)
    metrics:
      cancellation: corr(J, -K)
      rotation_score: median([score_J, score_K])
      generator_slope: slope(generator_J, generator_K)
      isotropic_slope: slope(trace(J), trace(K))
    plots:
      - {type: scatter, title: The two matrices entry by entry, x: -J, y: K, color: r, reference: -J}
      - {type: histogram, title: Their rotation scores, x: {newest: score_J, previous: score_K}, xlabel: rotation score}
      - {type: scatter, title: Their rotation generators, x: generator_J, y: generator_K, color: r, fit: true}
      - {type: scatter, title: Their isotropic parts, x: trace(J) / 2, y: trace(K) / 2, color: r, fit: true}

  drift:
    type: rollout
    title: Rollouts on eccentric orbits
    text: The paper's figure 12. The example starts at aphelion.
    models: [noisy, noiseless]
    steps: 40
    samples: 200
    where: 0.5 < e < 0.7
    example: r

  components:
    type: subspace
    title: Where the force is read, and where it acts
    text: The paper's figures 13 and 14. The score is the share of the gravitational kick that is reproduced.
    models: [noisy, noiseless]
    site: final
    target: F
    components: 20
    score: median(1 - norm((pred - 2*obs + prev(obs)) / dt^2 - force) / F)

  mechanism:
    type: verdict
    title: Which mechanism does each model use?
  law:
    type: discover
    title: Which force law do its predictions imply?
    text: The candidates are pulls towards the sun that fall off as r to the power -1, -2, -3 and -4.
    models: [noiseless]
    target: (pred - 2*obs + prev(obs)) / dt^2
    terms: [-obs / r^2, -obs / r^3, -obs / r^4, -obs / r^5]

claims:
  exact:
    text: The equivalent linear map reproduces every model's output.
    value: max(elm.reconstruction_error(model='*'))
    below: 1e-12
    published: 1e-16
  force_short:
    text: Force is read better at context 2 than at context 99.
    value: readout.best_r2(model='noisy', target='F') - readout.best_r2(model='long', target='F')
    above: 0
  shape_long:
    text: The orbit's size is read better at context 99 than at context 2.
    value: readout.best_r2(model='long', target='a') - readout.best_r2(model='noisy', target='a')
    above: 0
  all_readable:
    text: In sample, every target is read with R² above 0.9 at both contexts.
    value: min(readout_in_sample.best_r2(model='*', target='*'))
    above: 0.9
  blends:
    text: Trained with noise, the model averages its two inputs instead of extrapolating.
    value: elm.isotropic(model='noisy', lag=1)
    above: 0
    published: 0.345
  blends_newest:
    text: It gives the newest position about two thirds of the weight.
    value: elm.isotropic(model='noisy', lag=0)
    within: [0.5, 0.75]
    published: 0.625
  positional_small:
    text: Its positional term is a few percent of the prediction.
    value: elm.positional_share(model='noisy')
    below: 0.05
    published: 0.02
  rotations:
    text: Both its matrices are scaled rotations.
    value: min(rotation.score_newest(), rotation.score_previous())
    above: 0.9
  turns_circular:
    text: It turns by about three quarters of a circular orbit's angle.
    value: turning.circular_slope(model='noisy')
    within: [0.6, 0.85]
    published: 0.73
  turns_true:
    text: It turns by about two thirds of the true angle.
    value: turning.true_slope(model='noisy')
    within: [0.55, 0.75]
    published: 0.65
  follows_circle:
    text: Its turn follows the circular angle more closely than the true one.
    value: turning.circular_corr(model='noisy') - turning.true_corr(model='noisy')
    above: 0
  keeps_radius:
    text: It barely follows the true change in radius.
    value: turning.radial_slope(model='noisy')
    within: [-0.3, 0.3]
  coasts:
    text: Trained without noise, it extrapolates as an integrator does.
    value: elm.isotropic(model='noiseless', lag=1)
    below: -0.5
    published: -0.9
  coasts_newest:
    text: It weights the newest position by nearly 2.
    value: elm.isotropic(model='noiseless', lag=0)
    within: [1.5, 2.2]
    published: 1.85
  coasts_truly:
    text: Its true Jacobian, which the paper does not show, is Verlet's -1 at the previous position.
    value: elm.jacobian_isotropic(model='noiseless', lag=1)
    within: [-1.1, -0.9]
  sunward:
    text: Its departure from coasting points at the sun.
    value: gravity.cosine(model='noiseless')
    above: 0.95
  inverse_square:
    text: That departure falls off as the inverse square of distance.
    value: gravity.exponent(model='noiseless')
    within: [-2.2, -1.7]
    published: -1.9
  oversupply:
    text: The content terms oversupply the pull, and the positional term trims it.
    value: supply.content_share()
    above: 1
    published: 1.5
  tangents_cancel:
    text: Their tangential parts cancel.
    value: supply.tangential_slope()
    within: [-1.2, -0.8]
  residual_rotations:
    text: Beyond coasting, both matrices are scaled rotations.
    value: residuals.rotation_score()
    above: 0.97
    published: 0.97
  generators_cancel:
    text: Their rotation generators are equal and opposite.
    value: residuals.generator_slope()
    within: [-1.3, -0.8]
    published: -1.1
  scales_half_cancel:
    text: Their isotropic parts are only about half so.
    value: residuals.isotropic_slope()
    within: [-0.8, -0.2]
    published: -0.48
  verlet_drifts_least:
    text: Verlet integration drifts less than the noiseless model.
    value: drift.final_error(model='noiseless') - drift.final_error(hypothesis='verlet')
    above: 0
  noisy_drifts_most:
    text: The noiseless model drifts less than the noisy one.
    value: drift.final_error(model='noisy') - drift.final_error(model='noiseless')
    above: 0
  low_rank:
    text: In both models, two components hold over 90% of the final variance.
    value: min(components.variance(model='*', k=2))
    above: 0.9
  force_in_tail:
    text: Force cannot be read from those two.
    value: max(components.r2(model='*', k=2))
    below: 0.5
  read_before_used:
    text: In the noiseless model, force is read from four components, which do not yet produce the kick.
    value: components.r2(model='noiseless', k=4) - max(components.score(model='noiseless', k=4), 0)
    above: 0.25
    published: 0.5
  kick_appears:
    text: With more components, the noiseless model reproduces the kick.
    value: components.score(model='noiseless', k=20)
    above: 0.5
  kick_never:
    text: The noisy model does not, with any number.
    value: max(components.score(model='noisy', k='*'))
    below: 0
  uses_verlet:
    text: The noiseless model uses Verlet integration (the share of seeds with that verdict).
    value: mechanism.used(model='noiseless', hypothesis='verlet')
    above: 0.5
  noisy_does_not:
    text: The noisy model does not.
    value: mechanism.used(model='noisy', hypothesis='verlet')
    below: 0.5
  newton:
    text: Among four powers, sparse regression finds the inverse square, at Newton's strength.
    value: law.coefficient(term='-obs / r^3', output=0)
    within: [0.85, 1.15]

profiles:
  quick:
    seeds: [1]
    systems.orbit.splits.train.trajectories: 3000
    systems.orbit.splits.test.trajectories: 3000
    models.noiseless.training.steps: 1500
    models.noisy.training.steps: 800
    models.long.training.steps: 600
  published:
    seeds: [1]
    models.noiseless.training:
      {optimizer: adamw, lr: 1e-3, schedule: step, warmup: 0, clip: 0, batch: 6400, steps: 20000, noise: 0, supervise: last}
    models.noisy.training: {noise: 0.1}
    models.long.training: {batch: 128, supervise: all}
