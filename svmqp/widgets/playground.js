// Draws the frames that Python sends, and turns gestures into changes of the inputs. It solves nothing itself.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
const SHAPES = ["M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0", "M-5-5h10v10h-10z"];
// Each arrow key's axis, and its direction on the screen.
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] };
// Sizes are in SVG units, which are about a pixel. A tick's character is at most `character` wide.
const GUTTER = { name: 22, character: 7, bottom: 36 };
const BARS = { width: 316, top: 16, height: 84 };
const [KEY_STEP, LONG_KEY_STEP, REACH] = [4, 40, 11];
const HINTS = [
  "Mouse: drag a point, click to add one, Shift-click to change its class, right-click to remove it.",
  "Keys: Tab to a point. Arrows move it, further with Shift. Space changes its class, and Delete removes it.",
];
// What stands in for the certificate while the frame is not the answer to the inputs on show.
const NOTICES = {
  solving: "Solving…",
  waiting: "Waiting for Python, which may be running another cell, or may have stopped.",
  disconnected: "Disconnected from Python: run this cell again.",
};
const WAITING_AFTER_MS = 500;
// JupyterLab takes a key as a shortcut unless the focused element itself has this attribute.
const OWN_KEYS = "data-lm-suppress-shortcuts";
// With one request at a time, TCP's delayed acknowledgements hold each answer back by 40 ms.
const MOST_UNANSWERED = 3;

// Children that are strings become text nodes, so labels are never read as HTML.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (node.matches("input, select, button, [tabindex]")) node.toggleAttribute(OWN_KEYS);
  node.append(...children);
  return node;
}

// Setting an attribute to the value that it has would still cost a repaint.
function update(node, attributes) {
  for (const [name, value] of Object.entries(attributes))
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

function short(value, digits = 3) {
  const rounded = Number(value.toPrecision(digits));
  const isPlain = !rounded || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return (isPlain ? String(rounded) : rounded.toExponential()).replaceAll("-", "−");
}

// The nearest multiple of 1, 2 or 5 times a power of ten, in steps of about a pixel, so that derivations stay short.
function snap(value, pixel) {
  const power = Math.floor(Math.log10(1.5 * pixel));
  const step = [5, 2].find((digit) => digit * 10 ** power <= 1.5 * pixel) ?? 1;
  return Number(`${step * Math.round(value / (step * 10 ** power))}e${power}`);
}

// Saving the notebook and running a cell stay Jupyter's.
const isForJupyter = (event) => event.ctrlKey || event.metaKey || (event.key === "Enter" && event.shiftKey);
const classOf = (point) => (point[2] > 0 ? 0 : 1);
const mark = (index) => make("path", { class: "mark", d: SHAPES[index] });
const swatch = (index, colour, category = "") =>
  make("svg", { width: 18, height: 18, viewBox: "-9 -9 18 18", class: category, color: colour }, mark(index));

// The inputs as the user last left them. Changes that Python has no time for are merged, so it never falls far behind.
class State {
  constructor(model) {
    Object.assign(this, { model, sent: 0, answered: 0, unsent: {}, name: `svmqp-${Math.random()}` });
    this.inputs = model.get("frame").inputs;
  }

  get unanswered() {
    return this.sent - this.answered;
  }

  get(name) {
    return name in this.inputs ? this.inputs[name] : this.model.get(name);
  }

  change(inputs) {
    this.inputs = { ...this.inputs, ...inputs };
    Object.assign(this.unsent, inputs);
    this.send();
  }

  send() {
    if (this.unanswered >= MOST_UNANSWERED || !Object.keys(this.unsent).length) return;
    this.sent += 1;
    try {
      this.model.send({ inputs: this.unsent, sender: { name: this.name, request: this.sent } });
    } catch {
      this.isCutOff = true; // the kernel was shut down
    }
    this.unsent = {};
  }

  receive() {
    const frame = this.model.get("frame");
    this.isCutOff = false;
    if (frame.for?.name === this.name) this.answered = frame.for.request;
    this.send();
    if (!this.unanswered) this.inputs = frame.inputs;
  }
}

class Plane {
  constructor(state, change, controls) {
    Object.assign(this, { state, change, controls, classes: state.get("setting").classes });
    const [width, height] = state.get("frame").view.size;
    const ground = this.classes[1]?.colour ?? "#777777";
    this.paper = make("rect", { class: "paper", width, height, fill: `color-mix(in srgb, ${ground} 8%, white)` });
    const fill = `color-mix(in srgb, ${this.classes[0].colour} 8%, white)`;
    this.paths = {
      positive: make("path", { fill, "fill-rule": "evenodd" }),
      margins: make("path", { class: "margins" }),
      boundary: make("path", { class: "boundary" }),
    };
    this.axes = make("g");
    this.points = make("g");
    const edge = make("rect", { width, height, fill: "none", stroke: "#777" });
    const curves = make("g", { class: "curves" }, ...Object.values(this.paths));
    this.node = make("svg", { class: "plane" }, this.paper, curves, edge, this.axes, this.points);
    this.paper.addEventListener("click", (event) => this.add(this.pointer(event), event.shiftKey));
    controls.add.addEventListener("click", () => this.add(this.clearPlace(), false));
  }

  toScreen([x, y]) {
    const { low, high, size } = this.state.get("frame").view;
    return [((x - low[0]) / (high[0] - low[0])) * size[0], ((high[1] - y) / (high[1] - low[1])) * size[1]];
  }

  fromScreen(place) {
    const { low, high, size } = this.state.get("frame").view;
    const [right, down] = place.map((value, k) => Math.min(Math.max(value, 2), size[k] - 2) / size[k]);
    const point = [low[0] + right * (high[0] - low[0]), high[1] - down * (high[1] - low[1])];
    return point.map((value, k) => snap(value, (high[k] - low[k]) / size[k]));
  }

  pointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.node.getScreenCTM().inverse());
    return [x, y];
  }

  distances([x, y]) {
    const places = this.state.get("points").map((point) => this.toScreen(point));
    return places.map(([across, down]) => Math.hypot(across - x, down - y));
  }

  // In a crowd, the pointer means the nearest point, and not the one that is drawn on top.
  nearest(event) {
    const distances = this.distances(this.pointer(event));
    return distances.indexOf(Math.min(...distances));
  }

  // The first place with room for a point, on a spiral from the centre.
  clearPlace() {
    const [x, y] = this.state.get("frame").view.size.map((side) => side / 2);
    const spiral = Array.from({ length: y - REACH }, (_, k) => [x + k * Math.cos(k), y + k * Math.sin(k)]);
    return spiral.find((place) => Math.min(...this.distances(place)) > 2 * REACH) ?? [x, y];
  }

  focus(row) {
    (this.points.children[row] ?? this.points.lastChild ?? this.controls.add).focus({ preventScroll: true });
  }

  add(place, isOtherClass) {
    const points = this.state.get("points");
    if (points.length >= this.state.get("setting").most) return;
    const index = (this.controls.chosenClass() + isOtherClass) % this.classes.length;
    this.change({ points: [...points, [...this.fromScreen(place), index ? -1 : 1, 1]] });
    this.focus(points.length);
  }

  // `entries` has new values by their places in [x₁, x₂, sign, weight].
  edit(row, entries) {
    const edited = (point, k) => (k === row ? Object.assign([...point], entries) : point);
    this.change({ points: this.state.get("points").map(edited) });
  }

  relabel(row) {
    if (this.classes.length > 1) this.edit(row, { 2: -this.state.get("points")[row][2] });
  }

  remove(row) {
    // Focus leaves the last node before it goes, or the next key would be Jupyter's.
    const count = this.state.get("points").length;
    if (count > 1) this.focus(Math.min(row, count - 2));
    else this.controls.add.focus();
    this.change({ points: this.state.get("points").filter((_, k) => k !== row) });
  }

  press(row, event) {
    if (isForJupyter(event)) return;
    if (event.key in ARROWS) {
      const [axis, direction] = ARROWS[event.key];
      const place = this.toScreen(this.state.get("points")[row]);
      place[axis] += direction * (event.shiftKey ? LONG_KEY_STEP : KEY_STEP);
      this.edit(row, { [axis]: this.fromScreen(place)[axis] });
    } else if (event.key === " " || event.key === "Enter") this.relabel(row);
    else if (event.key === "Delete" || event.key === "Backspace") this.remove(row);
    else return;
    event.preventDefault();
  }

  newPoint(row) {
    const node = make("g", { tabindex: 0, role: "button" },
      make("circle", { class: "reach", r: REACH }), mark(0), make("title"));
    const remove = (event) => {
      event.preventDefault();
      event.stopPropagation();
      if (!event.shiftKey) this.remove(this.nearest(event));
    };
    let held, grip;
    node.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      held = this.nearest(event);
      if (event.shiftKey) return this.relabel(held);
      node.setPointerCapture(event.pointerId);
      const place = this.toScreen(this.state.get("points")[held]);
      grip = this.pointer(event).map((value, k) => place[k] - value);
    });
    // Jupyter would take the focus, or with Shift select cells.
    node.addEventListener("mousedown", (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.focus(this.nearest(event));
    });
    node.addEventListener("pointermove", (event) => {
      if (!node.hasPointerCapture(event.pointerId)) return;
      this.edit(held, this.fromScreen(this.pointer(event).map((at, k) => at + grip[k])));
    });
    node.addEventListener("dblclick", remove);
    node.addEventListener("contextmenu", remove);
    node.addEventListener("keydown", (event) => this.press(row, event));
    return node;
  }

  drawPoints() {
    const points = this.state.get("points");
    const { categories, alpha } = this.state.get("frame");
    const isAnswered = categories?.length === points.length;
    while (this.points.children.length > points.length) this.points.lastChild.remove();
    points.forEach((point, row) => {
      const node = this.points.children[row] ?? this.points.appendChild(this.newPoint(row));
      update(node, {
        transform: `translate(${this.toScreen(point)})`,
        class: `point ${isAnswered ? categories[row] : ""}`,
        color: this.classes[classOf(point)].colour,
      });
      update(node.children[1], { d: SHAPES[classOf(point)] });
      const name = `${this.classes[classOf(point)].name}, row ${row}`;
      const where = `${name}, at (${short(point[0], 8)}, ${short(point[1], 8)})`;
      const words = where + (isAnswered && alpha ? `: α = ${short(alpha[row])}, ${categories[row]}` : "");
      if (node.children[2].textContent !== words) node.children[2].textContent = words;
    });
  }

  draw() {
    const frame = this.state.get("frame");
    for (const [name, path] of Object.entries(this.paths)) path.setAttribute("d", frame[name] ?? "");
    if (this.shown !== JSON.stringify(frame.view)) this.drawAxes(frame.view);
    this.drawPoints();
  }

  drawAxes(view) {
    this.shown = JSON.stringify(view);
    const { ticks, size, low } = view;
    const [across, up] = this.state.get("setting").axes;
    const left = GUTTER.name + GUTTER.character * Math.max(...ticks[1].map(([, name]) => name.length), 1);
    const right = (GUTTER.character * Math.max(...ticks[0].map(([, name]) => name.length), 2)) / 2;
    this.node.setAttribute("viewBox", `${-left} -8 ${left + size[0] + right} ${size[1] + GUTTER.bottom + 8}`);
    const text = (words, x, y, anchor = "middle", more = {}) =>
      make("text", { x, y, "text-anchor": anchor, ...more }, words);
    this.axes.replaceChildren(
      ...ticks[0].map(([at, name]) => text(name, this.toScreen([at, low[1]])[0], size[1] + 15)),
      ...ticks[1].map(([at, name]) => text(name, -5, this.toScreen([low[0], at])[1] + 4, "end")),
      text(across, size[0] / 2, size[1] + 31),
      text(up, -size[1] / 2, 12 - left, "middle", { transform: "rotate(-90)" }),
    );
  }
}

class Controls {
  constructor(state, change) {
    Object.assign(this, { state, change, updates: [], node: make("div", { class: "controls" }) });
    const { start, kernels, classes, most } = state.get("setting");
    const is = (name, value) => () => state.get(name) === value;

    this.add = make("button", { type: "button" }, "Add a point");
    this.radios = classes.map(() => make("input", { type: "radio", name: state.name }));
    this.radios[0].checked = true;
    const choice = (group, k) => make("label", {}, this.radios[k], swatch(k, group.colour), group.name);
    this.row(this.add, classes.length > 1 ? classes.map(choice) : []);
    this.updates.push(() => (this.add.disabled = state.get("points").length >= most));
    const menu = make("select", { "aria-label": "kernel" }, ...kernels.map((name) => make("option", {}, name)));
    menu.addEventListener("change", () => change({ kernel: menu.value }));
    const reset = make("button", { type: "button" }, "Reset");
    reset.addEventListener("click", () => change(start));
    this.updates.push(() => (menu.value = state.get("kernel")));
    this.row("kernel", [menu, reset]);
    const middle = Math.round(Math.log10(start.gamma));
    this.slider("gamma", "γ", [middle - 2, middle + 2, 0.05], true, is("kernel", "rbf"));
    this.slider("degree", "degree", [1, Math.max(6, start.degree), 1], false, is("kernel", "polynomial"));
    if (start.C !== null) {
      const power = Math.round(Math.log10(start.C));
      const range = [Math.min(-3, power - 1), Math.max(3, power + 1), 0.05];
      this.slider("C", "C", range, true, () => !state.get("hard"));
    }
    if (start.nu !== null) this.slider("nu", "ν", [0.01, 1, 0.01], false);
    if (start.hard !== null) {
      const box = make("input", { type: "checkbox" });
      box.addEventListener("change", () => change({ hard: box.checked }));
      this.updates.push(() => (box.checked = state.get("hard")));
      this.row("", [make("label", {}, box, " hard margin, C = ∞")]);
    }
  }

  chosenClass() {
    return this.radios.findIndex((radio) => radio.checked);
  }

  row(title, children, isShown = () => true) {
    const cells = [make("span", {}, title), make("div", {}, ...children)];
    this.node.append(...cells);
    this.updates.push(() => cells.forEach((cell) => (cell.hidden = !isShown())));
  }

  slider(name, title, [min, max, step], isLogarithmic, isShown) {
    const input = make("input", { type: "range", min, max, step, "aria-label": name });
    const output = make("output");
    input.addEventListener("input", () => {
      const value = isLogarithmic ? 10 ** input.valueAsNumber : input.valueAsNumber;
      this.change({ [name]: Number(value.toPrecision(3)) });
    });
    this.updates.push(() => {
      const value = this.state.get(name);
      input.value = isLogarithmic ? Math.log10(value) : value;
      output.textContent = input.ariaValueText = short(value);
    });
    this.row(title, [input, output], isShown);
  }

  draw() {
    this.updates.forEach((update) => update());
  }
}

// One bar for each point's α.
function bars(state) {
  const { alpha, cap, inputs } = state.get("frame");
  const top = Math.max(...alpha, cap !== null && cap <= 3 * Math.max(...alpha) ? cap : 0) || 1;
  const bottom = Math.min(0, ...alpha);
  const y = (value) => BARS.top + (BARS.height * (top - value)) / (top - bottom);
  const pitch = BARS.width / alpha.length;
  const level = (value, dashes) =>
    make("line", { x2: BARS.width, y1: y(value), y2: y(value), "stroke-dasharray": dashes });
  const bar = (value, row) => make("rect", {
    x: (row + 0.1) * pitch,
    y: Math.min(y(value), y(0)),
    width: 0.8 * pitch,
    height: Math.abs(y(value) - y(0)),
    fill: state.get("setting").classes[classOf(inputs.points[row])].colour,
  });
  const below = BARS.top + BARS.height + 14;
  return make("svg", { class: "bars", viewBox: `0 0 ${BARS.width} ${below + 4}` },
    level(0, "none"), level(top, "2 3"), ...alpha.map(bar),
    make("text", { y: BARS.top - 5 }, `α = ${short(top)}`),
    make("text", { y: below }, `α = ${short(bottom)}`),
    make("text", { x: BARS.width, y: below, "text-anchor": "end" }, "one bar a point"));
}

function report(state) {
  const { message, facts, ranges, categories, alpha } = state.get("frame");
  if (message) return [];
  const numbers = Object.entries(facts).filter(([name]) => name !== "certificate");
  const cells = numbers.flat().map((words) => make("span", {}, words));
  const line = ([category, values]) => make("div", {}, swatch(0, "#777777", category),
    `${category}, ${values} (${categories.filter((each) => each === category).length})`);
  const key = make("div", { class: "key" }, ...Object.entries(ranges).map(line));
  return [make("div", { class: "facts" }, ...cells), key, alpha ? bars(state) : ""];
}

function render({ model, el }) {
  const state = new State(model);
  const change = (inputs) => {
    if (!state.unanswered) wait();
    state.change(inputs);
    plane.drawPoints();
    controls.draw();
    drawStatus();
  };
  const controls = new Controls(state, change);
  const plane = new Plane(state, change, controls);
  const status = make("div", { class: "status", role: "status" });
  const results = make("div", { class: "results" });
  const hints = HINTS.map((words) => make("div", { class: "hint" }, words));
  const root = make("div", { class: "svmqp" },
    make("div", { class: "left" }, plane.node, ...hints),
    make("div", { class: "right" }, controls.node, status, results));
  for (const type of ["keydown", "keyup"])
    root.addEventListener(type, (event) => event.target.toggleAttribute(OWN_KEYS, !isForJupyter(event)));

  let timer, isLate;
  const wait = () => {
    clearTimeout(timer);
    isLate = false;
    timer = setTimeout(() => {
      isLate = true;
      drawStatus();
    }, WAITING_AFTER_MS);
  };
  const drawStatus = () => {
    const { message, facts } = model.get("frame");
    let phase = message ? "unsolved" : "solved";
    if (state.unanswered) phase = isLate ? "waiting" : "solving";
    if (state.isCutOff) phase = "disconnected";
    root.dataset.phase = phase;
    root.dataset.answer = !message;
    plane.node.parentNode.inert = controls.node.inert = state.isCutOff;
    const words = NOTICES[phase] ?? message ?? facts.certificate;
    if (status.textContent !== words) status.textContent = words;
  };
  const draw = () => {
    plane.draw();
    controls.draw();
    results.replaceChildren(...report(state));
    drawStatus();
    root.dataset.frame = model.get("frame").number;
  };
  model.on("change:frame", () => {
    state.receive();
    wait();
    draw();
  });
  // Jupyter marks a widget that was saved with its notebook by a class, and announces a restart by an event.
  state.isCutOff = el.classList.contains("jupyter-widgets-disconnected");
  model.on("comm_live_update", () => {
    state.isCutOff = true;
    drawStatus();
  });
  el.append(root);
  draw();
}

export default { render };
