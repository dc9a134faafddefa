# The systems on which the verdict's rule was worked out. Each has three algorithms: a `law`, a `rival` that
# works in another way, and a `near` miss of the law. `estimates` say how a network infers what it is not shown.
duffing:
  context: 2
  system:
    dt: 0.15
    state: {x: "uniform(-1.5, 1.5)", v: "uniform(-1, 1)"}
    ode: {x: v, v: -x - x^3}
    observe: [x]
  law: {intermediates: {pull: -x - x^3}, predicts: 2*x - prev(x) + dt^2 * pull}
  rival: {intermediates: {drag: tanh(3 * (x - prev(x)) / dt)}, predicts: 2*x - prev(x) - dt^2 * drag}
  near: {intermediates: {pull: -1.3 * (x + x^3)}, predicts: 2*x - prev(x) + dt^2 * pull}

orbit:
  context: 2
  system:
    parameters: {e: "uniform(0, 0.5)", a: "uniform(0.9, 2)", angle: "uniform(0, 2*pi)", closest: a * (1 - e), speed: sqrt((1 + e) / closest)}
    dt: 0.2
    steps: 40
    state: {x: closest * cos(angle), y: closest * sin(angle), vx: -speed * sin(angle), vy: speed * cos(angle)}
    ode: {x: vx, y: vy, vx: -x / r^3, vy: -y / r^3}
    quantities: {r: sqrt(x^2 + y^2)}
    observe: [x, y]
  law: {intermediates: {pull: -obs / r^3}, predicts: 2*obs - prev(obs) + dt^2 * pull}
  rival:
    intermediates: {turn: dt / r^1.5}
    predicts: [x*cos(turn) - y*sin(turn), x*sin(turn) + y*cos(turn)]
  near: {intermediates: {pull: -0.8 * obs / r^2}, predicts: 2*obs - prev(obs) + dt^2 * pull}

rotation:
  context: 2
  system:
    parameters: {turn: "uniform(0.5, 2.4)", radius: "uniform(0.7, 1.5)", phase: "uniform(0, 2*pi)"}
    state: {x: radius * cos(phase), y: radius * sin(phase)}
    map: {x: x*cos(turn) - y*sin(turn), y: x*sin(turn) + y*cos(turn)}
  estimates:
    define: {turn: "acos(max(min(dot(prev(obs), obs) / (norm(obs) * norm(prev(obs)) + 0.001), 0.98), -0.98))"}
  law: {intermediates: {c: cos(turn), s: sin(turn)}, predicts: [c*x - s*y, s*x + c*y]}
  rival: {intermediates: {twice: 2 * cos(turn)}, predicts: twice * obs - prev(obs)}
  near: {intermediates: {c: cos(0.75 * turn), s: sin(0.75 * turn)}, predicts: [c*x - s*y, s*x + c*y]}

logistic:
  context: 8
  system:
    parameters: {r: "uniform(2.6, 4)"}
    state: {x: "uniform(0.1, 0.9)"}
    map: {x: r * x * (1 - x)}
  estimates:
    start: {top: 0.0033, bottom: 0.001}
    define: {u: prev(x) * (1 - prev(x)), top: prev(top) + u * x, bottom: prev(bottom) + u^2, r: top / bottom}
  law: {intermediates: {rate: r}, predicts: rate * x * (1 - x)}
  rival: {intermediates: {hump: sin(2*pi*x)}, predicts: 0.6 + 0.3 * hump}
  near: {intermediates: {rate: r}, predicts: 0.85 * rate * x * (1 - x)}

tracker:
  context: 12
  system:
    state: {level: "normal(0, 1)"}
    inputs: {kick: "normal(0, 0.3)"}
    map: {level: 0.95 * level + kick}
    observation_noise: 0.5
  law:
    start: {belief: 0}
    intermediates: {belief: prev(belief) + 0.5 * tanh(level - prev(belief))}
    predicts: 0.95 * belief
  rival: {intermediates: {middle: "max(min(level, prev(level)), min(max(level, prev(level)), prev(level, 2)))"}, predicts: 0.9 * middle}
  near:
    start: {belief: 0}
    intermediates: {belief: prev(belief) + 0.25 * tanh(level - prev(belief))}
    predicts: 0.95 * belief

spring:
  context: 32
  system:
    parameters: {omega: "uniform(0.5, 2.4)", energy: "uniform(0.7, 1.4)", phase: "uniform(0, 2*pi)"}
    dt: 1
    state: {x: energy * cos(phase), v: -omega * energy * sin(phase)}
    linear: [[0, 1], [-omega^2, 0]]
  estimates:
    start: {top: 0, bottom: 0.001}
    define:
      top: prev(top) + x * prev(x) + v * prev(v)
      bottom: prev(bottom) + (x^2 + v^2 + prev(x)^2 + prev(v)^2) / 2
      omega: acos(max(min(top / bottom, 0.95), -0.95))
  law:
    intermediates: {M: [[cos(omega), sin(omega) / omega], [-omega * sin(omega), cos(omega)]]}
    predicts: M @ obs
  rival: {intermediates: {twice: 2 * cos(omega)}, predicts: twice * obs - prev(obs)}
  near:
    define: {w: 0.75 * omega}
    intermediates: {M: [[cos(w), sin(w) / w], [-w * sin(w), cos(w)]]}
    predicts: M @ obs

offset:
  context: 48
  system:
    parameters: {centre: "uniform(-3, 3)"}
    state: {x: "centre + normal(0, 0.6)"}
    inputs: {kick: "normal(0, 0.5)"}
    map: {x: centre - 0.5 * (x - centre) + kick}
  estimates:
    start: {total: 0, count: 0.001}
    define: {total: prev(total) + x, count: prev(count) + 1, centre: total / count}
  law: {intermediates: {mean_level: centre}, predicts: mean_level - 0.5 * (x - mean_level)}
  rival:
    start: {peak: -3}
    intermediates: {peak: "max(prev(peak) - 0.2, x)"}
    predicts: peak - 0.5
  near: {intermediates: {mean_level: centre}, predicts: mean_level - 0.1 * (x - mean_level)}
