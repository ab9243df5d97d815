// Draws the frames that Python sends, and turns gestures into changes of the inputs. It solves nothing itself.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
const SHAPES = ["M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0", "M-5-5h10v10h-10z"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const GUTTER = { left: 52, bottom: 36 };
const BARS = { left: 46, width: 270, top: 8, height: 84 };
const KEY_STEP = 4;
const HINT = "Drag a point. Click to add one. Double-click or right-click to remove it.";
// With one request at a time, TCP's delayed acknowledgements hold each answer back by 40 ms.
const MOST_UNANSWERED = 3;

// Children that are strings become text nodes, so labels are never read as HTML.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Setting an attribute to the value that it has would still cost a repaint.
function update(node, attributes) {
  for (const [name, value] of Object.entries(attributes))
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

const short = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
const classOf = (point) => (point[2] > 0 ? 0 : 1);
const mark = (index) => make("path", { class: "mark", d: SHAPES[index] });
const swatch = (index, colour, category = "") =>
  make("svg", { width: 18, height: 18, viewBox: "-9 -9 18 18", class: category, color: colour }, mark(index));

// The inputs as the user last left them. Changes that Python has no time for are merged, so it never falls far behind.
class State {
  constructor(model) {
    Object.assign(this, { model, unanswered: 0, unsent: {}, name: `svmqp-${Math.random()}` });
    this.inputs = model.get("frame").inputs;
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
    this.model.send({ inputs: this.unsent, sender: this.name });
    this.unsent = {};
    this.unanswered += 1;
  }

  receive() {
    const frame = this.model.get("frame");
    if (frame.for === this.name) this.unanswered -= 1;
    this.send();
    if (!this.unanswered) this.inputs = frame.inputs;
  }
}

class Plane {
  constructor(state, change, chosenClass) {
    Object.assign(this, { state, change, classes: state.get("setting").classes });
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
    const viewBox = `${-GUTTER.left} -4 ${width + GUTTER.left + 8} ${height + GUTTER.bottom + 4}`;
    const edge = make("rect", { width, height, fill: "none", stroke: "#777" });
    const curves = make("g", { class: "curves" }, ...Object.values(this.paths), edge);
    this.node = make("svg", { class: "plane", viewBox }, this.paper, curves, this.axes, this.points);
    this.paper.addEventListener("click", (event) => {
      const index = (chosenClass() + event.shiftKey) % this.classes.length;
      const points = state.get("points");
      if (points.length < state.get("setting").most)
        change({ points: [...points, [...this.fromScreen(this.pointer(event)), index ? -1 : 1, 1]] });
    });
  }

  toScreen([x, y]) {
    const { low, high, size } = this.state.get("frame").view;
    return [((x - low[0]) / (high[0] - low[0])) * size[0], ((high[1] - y) / (high[1] - low[1])) * size[1]];
  }

  fromScreen(place) {
    const { low, high, size } = this.state.get("frame").view;
    const [right, down] = place.map((value, k) => Math.min(Math.max(value, 1), size[k] - 1) / size[k]);
    return [low[0] + right * (high[0] - low[0]), high[1] - down * (high[1] - low[1])];
  }

  pointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.node.getScreenCTM().inverse());
    return [x, y];
  }

  move(row, place) {
    const moved = (point, k) => (k === row ? [...this.fromScreen(place), ...point.slice(2)] : point);
    this.change({ points: this.state.get("points").map(moved) });
  }

  // In a crowd, the pointer means the nearest point, and not the one that is drawn on top.
  nearest(event) {
    const [x, y] = this.pointer(event);
    const distances = this.state.get("points").map((point) => {
      const [across, down] = this.toScreen(point);
      return Math.hypot(across - x, down - y);
    });
    return distances.indexOf(Math.min(...distances));
  }

  newPoint(row) {
    const node = make("g", { tabindex: 0 }, make("circle", { class: "reach", r: 11 }), mark(0), make("title"));
    const placeOf = (k) => this.toScreen(this.state.get("points")[k]);
    const remove = (event, unwanted = this.nearest(event)) => {
      event.preventDefault();
      event.stopPropagation();
      this.change({ points: this.state.get("points").filter((_, k) => k !== unwanted) });
    };
    let held, grip;
    node.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      node.setPointerCapture(event.pointerId);
      held = this.nearest(event);
      grip = this.pointer(event).map((value, k) => placeOf(held)[k] - value);
    });
    node.addEventListener("pointermove", (event) => {
      if (node.hasPointerCapture(event.pointerId)) this.move(held, this.pointer(event).map((at, k) => at + grip[k]));
    });
    node.addEventListener("dblclick", remove);
    node.addEventListener("contextmenu", remove);
    node.addEventListener("keydown", (event) => {
      if (event.key === "Delete" || event.key === "Backspace") remove(event, row);
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      this.move(row, placeOf(row).map((value, k) => value + KEY_STEP * ARROWS[event.key][k]));
    });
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
      const where = `row ${row} at (${short(point[0])}, ${short(point[1])})`;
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
    const text = (words, x, y, anchor = "middle", more = {}) =>
      make("text", { x, y, "text-anchor": anchor, ...more }, words);
    this.axes.replaceChildren(
      ...ticks[0].map(([at, name]) => text(name, this.toScreen([at, low[1]])[0], size[1] + 15)),
      ...ticks[1].map(([at, name]) => text(name, -5, this.toScreen([low[0], at])[1] + 4, "end")),
      text(across, size[0] / 2, size[1] + 31),
      text(up, -size[1] / 2, 11 - GUTTER.left, "middle", { transform: "rotate(-90)" }),
    );
  }
}

class Controls {
  constructor(state, change) {
    Object.assign(this, { state, change, updates: [], node: make("div", { class: "controls" }) });
    const { start, kernels, classes } = state.get("setting");
    const is = (name, value) => () => state.get(name) === value;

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
    const name = state.name;
    this.radios = classes.map(() => make("input", { type: "radio", name }));
    this.radios[0].checked = true;
    const choice = (group, k) => make("label", { style: "display:flex;align-items:center" },
      this.radios[k], swatch(k, group.colour), group.name);
    if (classes.length > 1) this.row("a click adds", classes.map(choice));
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
      output.textContent = short(value);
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
  const level = (value, dashes) => [
    make("line", { x1: BARS.left, x2: BARS.left + BARS.width, y1: y(value), y2: y(value), "stroke-dasharray": dashes }),
    make("text", { x: BARS.left - 4, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ];
  const bar = (value, row) => make("rect", {
    x: BARS.left + (row + 0.1) * pitch,
    y: Math.min(y(value), y(0)),
    width: 0.8 * pitch,
    height: Math.abs(y(value) - y(0)),
    fill: state.get("setting").classes[classOf(inputs.points[row])].colour,
  });
  const caption = { x: BARS.left + BARS.width / 2, y: BARS.top + BARS.height + 14, "text-anchor": "middle" };
  return make("svg", { class: "bars", viewBox: `0 0 ${BARS.left + BARS.width + 4} ${caption.y + 4}` },
    ...level(0, "none"), ...level(top, "2 3"), ...alpha.map(bar), make("text", caption, "α, row by row"));
}

function report(state) {
  const { message, facts, ranges, categories, alpha } = state.get("frame");
  if (message) return [make("div", { class: "message", role: "status" }, message)];
  const cells = Object.entries(facts).flat().map((words) => make("span", {}, words));
  const line = ([category, values]) => make("div", {}, swatch(0, "#777777", category),
    `${category}, ${values} (${categories.filter((each) => each === category).length})`);
  const key = make("div", { class: "key" }, ...Object.entries(ranges).map(line));
  return [make("div", { class: "facts" }, ...cells), key, alpha ? bars(state) : ""];
}

function render({ model, el }) {
  const state = new State(model);
  const change = (inputs) => {
    state.change(inputs);
    plane.drawPoints();
    controls.draw();
  };
  const controls = new Controls(state, change);
  const plane = new Plane(state, change, () => controls.radios.findIndex((radio) => radio.checked));
  const results = make("div", { style: "display:contents" });
  const hint = make("div", { class: "hint" }, HINT);
  // The attribute keeps JupyterLab's shortcuts off the arrow keys.
  const root = make("div", { class: "svmqp", "data-lm-suppress-shortcuts": "true" },
    make("div", { class: "left" }, plane.node, hint), make("div", { class: "right" }, controls.node, results));
  const draw = () => {
    plane.draw();
    controls.draw();
    results.replaceChildren(...report(state));
    root.dataset.frame = model.get("frame").number;
  };
  model.on("change:frame", () => {
    state.receive();
    draw();
  });
  el.append(root);
  draw();
}

export default { render };
