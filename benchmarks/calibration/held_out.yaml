# Systems written after the verdict's rule was frozen, in the form of development.yaml. They stop being held out
# if the rule is fitted to them: then move them there, and write new ones. The tests do not run them.
pendulum:
  context: 2
  system:
    dt: 0.3
    state: {theta: "uniform(-2.6, 2.6)", omega: "uniform(-0.3, 0.3)"}
    steps: 24
    ode: {theta: omega, omega: -sin(theta)}
    observe: [theta]
  law: {intermediates: {pull: -sin(theta)}, predicts: 2*theta - prev(theta) + dt^2 * pull}
  rival:
    intermediates: {kinetic: ((theta - prev(theta)) / dt)^2}
    predicts: 2*theta - prev(theta) - dt^2 * kinetic * tanh(theta)
  near: {intermediates: {pull: -tanh(theta)}, predicts: 2*theta - prev(theta) + dt^2 * pull}

lorenz:
  context: 2
  system:
    dt: 0.04
    steps: 24
    state: {x: "normal(0, 7)", y: "x + normal(0, 4)", z: "uniform(12, 38)"}
    ode: {x: 10 * (y - x), y: x * (28 - z) - y, z: x*y - 8/3*z}
  law:
    intermediates: {products: [x*z, x*y]}
    predicts: obs + dt * [10 * (y - x), 28*x - y - products[0], products[1] - 8/3*z]
  rival:
    intermediates: {speed: norm(obs - prev(obs))}
    predicts: obs + speed * [y, -x, z - 25] / 12
  near:
    intermediates: {products: [x*z, x*y]}
    predicts: obs + dt * [10 * (y - x), 28*x - y - products[0], 0.7 * products[1] - 8/3*z]

predators:
  context: 2
  system:
    dt: 0.25
    state: {prey: "uniform(0.4, 2.2)", hunters: "uniform(0.4, 2.2)"}
    ode: {prey: prey * (1 - hunters), hunters: hunters * (prey - 1)}
  law:
    intermediates: {meetings: prey * hunters}
    predicts: obs + dt * [prey - meetings, meetings - hunters]
  rival:
    intermediates: {growth: obs / prev(obs)}
    predicts: growth * obs
  near:
    intermediates: {meetings: 1.5 * prey * hunters / (1 + prey / 2)}
    predicts: obs + dt * [prey - meetings, meetings - hunters]

contraction:
  context: 2
  system:
    parameters: {k: "choice(-1, 1) * uniform(0.5, 1.2)", radius: "uniform(0.8, 1.6)", phase: "uniform(0, 2*pi)"}
    steps: 3
    state: {x: radius * cos(phase), y: radius * sin(phase)}
    map: {x: k * x, y: k * y}
  estimates:
    define: {k: "dot(obs, prev(obs)) / (dot(prev(obs), prev(obs)) + 0.001)"}
  law: {intermediates: {factor: k}, predicts: factor * obs}
  rival: {intermediates: {square: k^2}, predicts: square * prev(obs)}
  near: {intermediates: {factor: k^3}, predicts: factor * obs}

falling:
  context: 2
  system:
    parameters: {g: "uniform(-3, 3)"}
    dt: 0.5
    steps: 4
    state: {x: "uniform(-1, 1)", v: "uniform(-2, 2)"}
    ode: {x: v, v: -g - 0.5 * sin(2*x)}
  estimates:
    define: {g: "(prev(v) - v) / dt - (sin(2*x) + sin(2*prev(x)) + 4 * sin(x + prev(x))) / 12"}
  law:
    intermediates: {weight: g}
    predicts: [x + dt*v - dt^2/2 * weight, v - dt * (weight + 0.5 * sin(2*x + dt*v))]
  rival:
    intermediates: {push: tanh(x * v)}
    predicts: [x + dt*v, v - dt * push]
  near:
    intermediates: {weight: g}
    predicts: [x + dt*v - dt^2/2 * weight, v - dt * (0.65 * weight + 0.5 * sin(2*x + dt*v))]

vanderpol:
  context: 4
  system:
    dt: 0.2
    steps: 24
    state: {x: "uniform(-2, 2)", v: "uniform(-2, 2)"}
    ode: {x: v, v: (1 - x^2) * v - x}
    observe: [x]
  law:
    intermediates: {pull: (1 - x^2) * (x - prev(x)) / dt - x}
    predicts: 2*x - prev(x) + dt^2 * pull
  rival:
    intermediates: {bend: "tanh(5 * (x - 2*prev(x) + prev(x, 2)))"}
    predicts: 2*x - prev(x) + bend / 5
  near:
    intermediates: {pull: 0.5 * (1 - x^2) * (x - prev(x)) / dt - x}
    predicts: 2*x - prev(x) + dt^2 * pull

unknown_gravity:
  context: 6
  system:
    parameters: {g: "uniform(0.4, 3)"}
    dt: 0.5
    state: {theta: "choice(-1, 1) * uniform(1, 2.2)", before: theta}
    map: {theta: 2*theta - before - dt^2 * g * sin(theta), before: theta}
    observe: [theta]
  estimates:
    start: {top: 0.0017, bottom: 0.001}
    define:
      top: "prev(top) - sin(prev(theta)) * (theta - 2*prev(theta) + prev(theta, 2)) / dt^2"
      bottom: "prev(bottom) + sin(prev(theta))^2 + 0 * prev(theta, 2)"
      g: top / bottom
  law: {intermediates: {strength: g}, predicts: 2*theta - prev(theta) - dt^2 * strength * sin(theta)}
  rival: {intermediates: {pull: -1.5 * sin(theta)}, predicts: 2*theta - prev(theta) + dt^2 * pull}
  near: {intermediates: {strength: g}, predicts: 2*theta - prev(theta) - 1.35 * dt^2 * strength * sin(theta)}

ricker:
  context: 8
  system:
    parameters: {r: "uniform(2.1, 2.9)"}
    state: {x: "uniform(0.3, 1.8)"}
    map: {x: x * exp(r * (1 - x))}
  estimates:
    start: {top: 0.0025, bottom: 0.001}
    define:
      top: "prev(top) + (1 - prev(x)) * log(max(x, 0.02) / max(prev(x), 0.02))"
      bottom: prev(bottom) + (1 - prev(x))^2
      r: "min(max(top / bottom, 1.5), 3.5)"
  law: {intermediates: {growth: r * (1 - x)}, predicts: x * exp(growth)}
  rival: {intermediates: {echo: tanh(prev(x) - 1)}, predicts: 1 + 1.2 * echo}
  near: {intermediates: {growth: 0.7 * r * (1 - x)}, predicts: x * exp(growth)}

delayed:
  context: 12
  system:
    steps: 40
    state: {x: "uniform(0.3, 1.4)", past: "uniform(0.3, 1.4, size=4)"}
    map: {x: "0.5*x + past[3] / (1 + past[3]^8)", past: "concat(x, past[0:3])"}
    observe: [x]
  law:
    intermediates: {feedback: "prev(x, 4) / (1 + prev(x, 4)^8)"}
    predicts: 0.5*x + feedback
  rival:
    intermediates: {swing: "abs(x - prev(x, 2))"}
    predicts: x + 0.15 - 0.5 * swing
  near:
    intermediates: {feedback: "prev(x, 3) / (1 + prev(x, 3)^8)"}
    predicts: 0.5*x + feedback

autoregressive:
  context: 16
  system:
    parameters: {phi: "uniform(-0.9, 0.9)"}
    state: {x: "normal(0, 1)"}
    inputs: {kick: "normal(0, 0.7)"}
    map: {x: phi * x + kick}
  law:
    start: {top: 0, bottom: 2}
    define: {top: prev(top) + x * prev(x), bottom: prev(bottom) + prev(x)^2}
    intermediates: {slope: top / bottom}
    predicts: slope * x
  rival:
    start: {mean_size: 0.5}
    intermediates: {mean_size: 0.7 * prev(mean_size) + 0.3 * abs(x)}
    predicts: mean_size * tanh(x)
  near:
    start: {top: 0, bottom: 2}
    define: {top: 0.6 * prev(top) + x * prev(x), bottom: 0.6 * prev(bottom) + prev(x)^2 + 0.8}
    intermediates: {slope: top / bottom}
    predicts: slope * x

copying:
  context: 20
  system:
    state: {x: "uniform(-1, 1)"}
    inputs: {kick: "normal(0, 0.3)"}
    map: {x: sin(2.5 * x) + kick}
  law: {intermediates: {followed: "recall(x, next(x), 0.5)"}, predicts: followed}
  rival: {intermediates: {wave: sin(2.5 * x)}, predicts: wave}
  near: {intermediates: {followed: "recall(x, next(x), 1.2)"}, predicts: followed}

kalman:
  context: 24
  system:
    parameters: {A: [[0.8, -0.5], [0.5, 0.8]]}
    state: {s: "normal(0, 1, size=2)"}
    inputs: {kick: "normal(0, 0.3, size=2)"}
    map: {s: A @ s + kick}
    observe: ["s[0]"]
    observation_noise: 0.7
  law:
    start: {belief: zeros(2), P: eye(2)}
    define:
      ahead: A @ prev(belief)
      spread: A @ prev(P) @ transpose(A) + 0.09 * eye(2)
      gain: spread[0] / (spread[0][0] + 0.49)
      P: spread - outer(gain, spread[0])
    intermediates: {belief: "ahead + gain * (obs[0] - ahead[0])"}
    predicts: (A @ belief)[0]
  rival:
    start: {level: 0}
    intermediates: {level: "prev(level) + 0.6 * tanh(obs[0] - prev(level))"}
    predicts: 0.8 * level
  near:
    start: {belief: zeros(2)}
    define: {ahead: A @ prev(belief)}
    intermediates: {belief: "ahead + [0.8, 0] * (obs[0] - ahead[0])"}
    predicts: (A @ belief)[0]

volatility:
  context: 32
  system:
    state: {x: "normal(0, 1)", variance: "uniform(0.3, 2)"}
    inputs: {kick: "normal(0, 1)"}
    map: {x: -0.4 * x + sqrt(variance) * kick, variance: "min(0.1 + 0.7 * variance + 0.2 * x^2, 4)"}
    observe: [x]
  law:
    start: {size_so_far: 1}
    intermediates: {size_so_far: 0.85 * prev(size_so_far) + 0.15 * abs(x)}
    predicts: -x / (0.2 + size_so_far)
  rival:
    start: {low: 0}
    intermediates: {low: "min(0.8 * prev(low), x)"}
    predicts: 0.5 * low + 0.3 * x
  near:
    start: {size_so_far: 1}
    intermediates: {size_so_far: 0.4 * prev(size_so_far) + 0.6 * abs(x)}
    predicts: -x / (0.2 + size_so_far)

driven:
  context: 40
  system:
    parameters: {b: "uniform(-2, 2)"}
    state: {x: "normal(0, 1)", u: "normal(0, 1)"}
    inputs: {kick: "normal(0, 0.8)"}
    map: {x: 0.4 * x + b * u, u: 0.6 * u + kick}
  estimates:
    start: {top: 0, bottom: 0.01}
    define: {top: prev(top) + prev(u) * (x - 0.4 * prev(x)), bottom: prev(bottom) + prev(u)^2, b: top / bottom}
  law: {intermediates: {gain: b}, predicts: [0.4 * x + gain * u, 0.6 * u]}
  rival: {intermediates: {drive: tanh(x * prev(u))}, predicts: [0.4 * x + 1.5 * drive * u, 0.6 * u]}
  near: {intermediates: {gain: b}, predicts: [0.4 * x + 0.65 * gain * u, 0.6 * u]}

sinusoid:
  context: 64
  system:
    parameters: {omega: "uniform(0.7, 2.4)", amplitude: "uniform(0.7, 1.4)", phase: "uniform(0, 2*pi)"}
    dt: 1
    solution: {x: amplitude * cos(omega * t + phase)}
  estimates:
    start: {top: 0, bottom: 0.001}
    define:
      top: "prev(top) + prev(x) * (x + prev(x, 2))"
      bottom: "prev(bottom) + 2 * prev(x)^2 + 0 * prev(x, 2)"
      omega: acos(max(min(top / bottom, 0.95), -0.95))
  law: {intermediates: {a: 2 * cos(omega)}, predicts: a * x - prev(x)}
  rival:
    intermediates: {first: 4 * cos(omega)^2 - 1, second: -2 * cos(omega)}
    predicts: "first * prev(x) + second * prev(x, 2)"
  near: {intermediates: {a: 1.3 * cos(omega)}, predicts: a * x - prev(x)}
