// Draws the frames that Python sends, and turns gestures into changes of the inputs. It solves nothing itself.
// While Python is busy, Jupyter merges further changes into one message, so a slow solve drops frames and never lags.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
const SHAPES = ["M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0", "M-5-5h10v10h-10z"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const GUTTER = { left: 52, bottom: 36 };
const BARS = { left: 46, width: 270, top: 8, height: 84 };
const KEY_STEP = 4;
let views = 0;

// Children that are strings become text nodes, so labels are never read as HTML.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const short = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
const classOf = (point) => (point[2] > 0 ? 0 : 1);
const mark = (index) => make("path", { class: "mark", d: SHAPES[index] });
const swatch = (index, colour, category = "") =>
  make("svg", { width: 18, height: 18, viewBox: "-9 -9 18 18", class: category, color: colour }, mark(index));

class Plane {
  constructor(model, change, chosenClass) {
    Object.assign(this, { model, change, classes: model.get("setting").classes });
    const [width, height] = model.get("frame").view.size;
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
      const points = model.get("points");
      if (points.length < model.get("setting").most)
        change({ points: [...points, [...this.fromScreen(this.pointer(event)), index ? -1 : 1, 1]] });
    });
  }

  toScreen([x, y]) {
    const { low, high, size } = this.model.get("frame").view;
    return [((x - low[0]) / (high[0] - low[0])) * size[0], ((high[1] - y) / (high[1] - low[1])) * size[1]];
  }

  fromScreen(place) {
    const { low, high, size } = this.model.get("frame").view;
    const [right, down] = place.map((value, k) => Math.min(Math.max(value, 1), size[k] - 1) / size[k]);
    return [low[0] + right * (high[0] - low[0]), high[1] - down * (high[1] - low[1])];
  }

  pointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.node.getScreenCTM().inverse());
    return [x, y];
  }

  move(row, place) {
    const moved = (point, k) => (k === row ? [...this.fromScreen(place), ...point.slice(2)] : point);
    this.change({ points: this.model.get("points").map(moved) });
  }

  newPoint(row) {
    const node = make("g", { tabindex: 0 }, make("circle", { class: "reach", r: 11 }), mark(0), make("title"));
    const here = () => this.toScreen(this.model.get("points")[row]);
    const remove = (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.change({ points: this.model.get("points").filter((_, k) => k !== row) });
    };
    let grip;
    node.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      node.setPointerCapture(event.pointerId);
      grip = this.pointer(event).map((value, k) => here()[k] - value);
    });
    node.addEventListener("pointermove", (event) => {
      if (node.hasPointerCapture(event.pointerId)) this.move(row, this.pointer(event).map((at, k) => at + grip[k]));
    });
    node.addEventListener("dblclick", remove);
    node.addEventListener("contextmenu", remove);
    node.addEventListener("keydown", (event) => {
      if (event.key === "Delete" || event.key === "Backspace") remove(event);
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      this.move(row, here().map((value, k) => value + KEY_STEP * ARROWS[event.key][k]));
    });
    return node;
  }

  drawPoints() {
    const points = this.model.get("points");
    const { categories, alpha } = this.model.get("frame");
    const isAnswered = categories?.length === points.length;
    while (this.points.children.length > points.length) this.points.lastChild.remove();
    points.forEach((point, row) => {
      const node = this.points.children[row] ?? this.points.appendChild(this.newPoint(row));
      node.setAttribute("transform", `translate(${this.toScreen(point)})`);
      node.setAttribute("class", `point ${isAnswered ? categories[row] : ""}`);
      node.setAttribute("color", this.classes[classOf(point)].colour);
      node.children[1].setAttribute("d", SHAPES[classOf(point)]);
      const where = `row ${row} at (${short(point[0])}, ${short(point[1])})`;
      node.children[2].textContent = where + (isAnswered ? `: α = ${short(alpha[row])}, ${categories[row]}` : "");
    });
  }

  draw() {
    const frame = this.model.get("frame");
    for (const [name, path] of Object.entries(this.paths)) path.setAttribute("d", frame[name] ?? "");
    const { ticks, size, low } = frame.view;
    const [across, up] = this.model.get("setting").axes;
    const text = (words, x, y, anchor = "middle", more = {}) =>
      make("text", { x, y, "text-anchor": anchor, ...more }, words);
    this.axes.replaceChildren(
      ...ticks[0].map(([at, name]) => text(name, this.toScreen([at, low[1]])[0], size[1] + 15)),
      ...ticks[1].map(([at, name]) => text(name, -5, this.toScreen([low[0], at])[1] + 4, "end")),
      text(across, size[0] / 2, size[1] + 31),
      text(up, -size[1] / 2, 11 - GUTTER.left, "middle", { transform: "rotate(-90)" }),
    );
    this.drawPoints();
  }
}

class Controls {
  constructor(model, change) {
    Object.assign(this, { model, change, updates: [], node: make("div", { class: "controls" }) });
    const { start, kernels, classes } = model.get("setting");
    const is = (name, value) => () => model.get(name) === value;

    const menu = make("select", { "aria-label": "kernel" }, ...kernels.map((name) => make("option", {}, name)));
    menu.addEventListener("change", () => change({ kernel: menu.value }));
    const reset = make("button", { type: "button" }, "Reset");
    reset.addEventListener("click", () => change(start));
    this.updates.push(() => (menu.value = model.get("kernel")));
    this.row("kernel", [menu, reset]);
    const middle = Math.round(Math.log10(start.gamma));
    this.slider("gamma", "γ", [middle - 2, middle + 2, 0.05], true, is("kernel", "rbf"));
    this.slider("degree", "degree", [1, Math.max(6, start.degree), 1], false, is("kernel", "polynomial"));
    if (start.C !== null) {
      const power = Math.round(Math.log10(start.C));
      const range = [Math.min(-3, power - 1), Math.max(3, power + 1), 0.05];
      this.slider("C", "C", range, true, () => !model.get("hard"));
    }
    if (start.nu !== null) this.slider("nu", "ν", [0.01, 1, 0.01], false);
    if (start.hard !== null) {
      const box = make("input", { type: "checkbox" });
      box.addEventListener("change", () => change({ hard: box.checked }));
      this.updates.push(() => (box.checked = model.get("hard")));
      this.row("", [make("label", {}, box, " hard margin, C = ∞")]);
    }
    const name = `svmqp-class-${Date.now()}-${views++}`;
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
      const value = this.model.get(name);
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
function bars(model) {
  const { alpha, cap } = model.get("frame");
  const points = model.get("points");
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
    fill: model.get("setting").classes[classOf(points[row] ?? [0, 0, 1])].colour,
  });
  const caption = { x: BARS.left + BARS.width / 2, y: BARS.top + BARS.height + 14, "text-anchor": "middle" };
  return make("svg", { class: "bars", viewBox: `0 0 ${BARS.left + BARS.width + 4} ${caption.y + 4}` },
    ...level(0, "none"), ...level(top, "2 3"), ...alpha.map(bar), make("text", caption, "α, row by row"));
}

function report(model) {
  const { message, facts, ranges, categories } = model.get("frame");
  if (message) return [make("div", { class: "message", role: "status" }, message)];
  const cells = Object.entries(facts).flat().map((words) => make("span", {}, words));
  const line = ([category, values]) => make("div", {}, swatch(0, "#777777", category),
    `${category}, ${values} (${categories.filter((each) => each === category).length})`);
  const key = make("div", { class: "key" }, ...Object.entries(ranges).map(line));
  return [make("div", { class: "facts" }, ...cells), key, bars(model)];
}

function render({ model, el }) {
  const change = (inputs) => {
    for (const [name, value] of Object.entries(inputs)) model.set(name, value);
    model.save_changes();
  };
  const controls = new Controls(model, change);
  const plane = new Plane(model, change, () => controls.radios.findIndex((radio) => radio.checked));
  const results = make("div", { style: "display:contents" });
  const hint = make("div", { class: "hint" }, "Drag a point. Click to add one. Double-click or right-click to remove it.");
  // The attribute keeps JupyterLab's shortcuts off the arrow keys.
  const root = make("div", { class: "svmqp", "data-lm-suppress-shortcuts": "true" },
    make("div", { class: "left" }, plane.node, hint), make("div", { class: "right" }, controls.node, results));
  const draw = () => {
    plane.draw();
    controls.draw();
    results.replaceChildren(...report(model));
    root.dataset.frame = model.get("frame").number;
  };
  model.on("change:frame", draw);
  model.on("change:points", () => plane.drawPoints());
  el.append(root);
  draw();
}

export default { render };
