# Systems for calibrating verdicts. Each lists two hypotheses, `first` and `second`, and an `outsider`
# that networks may use but the verdict is never told of. `estimates` are how a wired network infers
# from its inputs what it is not shown. The rule was fixed on the `development` half alone.
development:
  orbit:
    system:
      parameters: {e: "uniform(0, 0.6)", a: "uniform(0.8, 2)", angle: "uniform(0, 2*pi)", near: a * (1 - e), speed: sqrt((1 + e) / near)}
      dt: 0.2
      state: {x: near * cos(angle), y: near * sin(angle), vx: -speed * sin(angle), vy: speed * cos(angle)}
      ode: {x: vx, y: vy, vx: -x / r^3, vy: -y / r^3}
      quantities: {r: sqrt(x^2 + y^2)}
      observe: [x, y]
    first: {intermediates: {pull: -obs / r^3}, predicts: 2*obs - prev(obs) + dt^2 * pull}
    second:
      intermediates: {turn: dt / r^1.5}
      predicts: [x*cos(turn) - y*sin(turn), x*sin(turn) + y*cos(turn)]
    outsider: {intermediates: {pull: -0.5 * obs}, predicts: 2*obs - prev(obs) + dt^2 * pull}
  spring:
    system:
      parameters: {omega: "uniform(0.5, 3.5)", A: [[0, 1], [-omega^2, 0]]}
      dt: 0.8
      state: {x: "uniform(-1, 1)", v: "uniform(-1, 1)"}
      linear: A
    estimates:
      omega: sqrt(min(max((prev(v)^2 - v^2) / (x^2 - prev(x)^2), 0.25), 12.25))
    first: {intermediates: {M: expm(A * dt)}, predicts: M @ obs}
    second: {intermediates: {M: A * dt}, predicts: obs + M @ obs}
    outsider: {intermediates: {c: cos(3 * omega * dt)}, predicts: c * obs - prev(obs)}
  logistic:
    system:
      parameters: {r: "uniform(3.2, 4)"}
      state: {x: "uniform(0.1, 0.9)"}
      map: {x: r * x * (1 - x)}
    estimates:
      r: min(max(x / (prev(x) * (1 - prev(x))), 3), 4.2)
    first: {intermediates: {rate: r}, predicts: rate * x * (1 - x)}
    second: {intermediates: {hump: sin(2*pi*x)}, predicts: 0.6 + 0.3 * hump}
    outsider: {intermediates: {back: prev(x)}, predicts: back}
  duffing:
    system:
      dt: 0.3
      state: {x: "uniform(-1.8, 1.8)", v: "uniform(-1, 1)"}
      ode: {x: v, v: x - x^3}
    first:
      intermediates: {pull: x - x^3}
      predicts: [x + dt*v + dt^2/2 * pull, v + dt * pull]
    second:
      intermediates: {energy: v^2/2 - x^2/2 + x^4/4}
      predicts: [x + dt*v, v - dt * energy * x]
    outsider:
      intermediates: {pull: -sin(2*x)}
      predicts: [x + dt*v, v + dt * pull]

unseen:
  pendulum:
    system:
      dt: 0.4
      state: {theta: "uniform(-2.6, 2.6)", omega: "uniform(-0.3, 0.3)"}
      ode: {theta: omega, omega: -sin(theta)}
      observe: [theta]
    first: {intermediates: {pull: -sin(theta)}, predicts: 2*theta - prev(theta) + dt^2 * pull}
    second:
      intermediates: {kinetic: ((theta - prev(theta)) / dt)^2}
      predicts: 2*theta - prev(theta) - dt^2 * kinetic * tanh(theta)
    outsider: {intermediates: {pull: -theta}, predicts: 2*theta - prev(theta) + dt^2 * pull}
  lorenz:
    system:
      dt: 0.04
      state: {x: "normal(0, 7)", y: "x + normal(0, 4)", z: "uniform(12, 38)"}
      ode: {x: 10 * (y - x), y: x * (28 - z) - y, z: x*y - 8/3*z}
    first:
      intermediates: {products: [x*z, x*y]}
      predicts: obs + dt * [10 * (y - x), 28*x - y - products[0], products[1] - 8/3*z]
    second:
      intermediates: {speed: norm(obs - prev(obs))}
      predicts: obs + speed * [y, -x, 0] / 12
    outsider: {intermediates: {step_taken: obs - prev(obs)}, predicts: obs + step_taken}
  spiral:
    system:
      parameters: {rate: "uniform(0.3, 2.8)", A: [[-0.01, -rate], [rate, -0.01]]}
      dt: 1
      state: {x: "uniform(-1, 1)", y: "uniform(-1, 1)"}
      linear: A
    estimates:
      rate: atan2(cross(prev(obs), obs), dot(prev(obs), obs))
    first: {intermediates: {M: expm(A * dt)}, predicts: M @ obs}
    second: {intermediates: {sense: sin(4 * rate)}, predicts: "[-y, x] * sense"}
    outsider: {intermediates: {radius: norm(obs)}, predicts: -radius * prev(obs)}
  predators:
    system:
      dt: 0.4
      state: {prey: "uniform(0.4, 2.2)", hunters: "uniform(0.4, 2.2)"}
      ode: {prey: prey * (1 - hunters), hunters: hunters * (prey - 1)}
    first:
      intermediates: {meetings: prey * hunters}
      predicts: obs + dt * [prey - meetings, meetings - hunters]
    second:
      intermediates: {growth: obs / prev(obs)}
      predicts: growth * obs
    outsider:
      intermediates: {offset: obs - 1}
      predicts: obs + dt * [-offset[1], offset[0]]
