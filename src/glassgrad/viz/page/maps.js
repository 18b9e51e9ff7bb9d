// A map shows the last two dimensions of a tensor as an image: red above 0 and blue below.

const MOST_THUMBNAILS = 32;
const PICKED = "#00a33c";
const LIT = "#f0a800";
const em = () => parseFloat(getComputedStyle(document.body).fontSize);

function colour(value, limit) {
  if (value === undefined) return [128, 128, 128, 40];
  if (!Number.isFinite(value)) return value < 0 && story.masks ? [150, 150, 150, 255] : [0, 0, 0, 255];
  const [end, share] = [value > 0 ? [190, 25, 45] : [25, 90, 175], Math.abs(value) / limit];
  return [...end.map((level) => 255 + (level - 255) * share), 255];
}

/** The part of `tensor` after the leading indices, as far as the page has it. */
function planeOf(tensor, lead) {
  const [rows, columns] = [1, 1, ...keptOf(tensor)].slice(-2);
  const index = (row, column) => [...lead, row, column].filter((_, at, all) => all.length - at <= tensor.shape.length);
  const there = lead.every((at, axis) => at < keptOf(tensor)[axis]);
  const start = ravel(lead, keptOf(tensor)) * rows * columns;
  const values = there ? valuesOf(tensor).slice(start, start + rows * columns) : Array(rows * columns).fill();
  const limit = values.reduce((top, value) => (Number.isFinite(value) ? Math.max(top, Math.abs(value)) : top), 0);
  return { rows, columns, index, values, limit };
}

function imageOf({ rows, columns, values }, limit) {
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const pixels = new ImageData(columns, rows);
  values.forEach((value, at) => pixels.data.set(colour(value, limit || 1), 4 * at));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

/**
 * `lead()` gives the leading indices, `picked()` and `lit()` the indices to outline, `frames()`
 * boxes of (row, column, rows, columns), and `marked(index)` "blocked", "winner" or nothing.
 */
class TensorMap {
  constructor(caption, tensor, options) {
    Object.assign(this, { tensor, lead: () => [], lit: () => [], frames: () => [], ...options });
    this.canvas = make("canvas", "");
    this.canvas.tabIndex = 0;
    this.canvas.setAttribute("aria-label", `${caption}. The arrow keys pick a cell, and + and - zoom.`);
    [this.ends, this.readout] = [[make("span", ""), make("span", "")], make("div", "readout")];
    const buttons = [button("−", "Zoom out", () => this.zoomBy(0.5)), button("+", "Zoom in", () => this.zoomBy(2))];
    const scale = make("div", "scale", this.ends[0], make("span", "ramp"), this.ends[1], buttons);
    this.element = make("div", `term map ${this.className ?? ""}`, captioned(caption, tensor), this.canvas, scale, this.readout);
    this.element.map = this;
    [this.zoom, this.left, this.top] = [1, 0, 0];
    this.listen();
  }

  listen() {
    const inside = (x, y) => {
      const box = this.canvas.getBoundingClientRect();
      return [x - box.left, y - box.top];
    };
    onGestures(this.canvas, {
      wheelNeedsKey: true,
      zoom: (factor, x, y) => this.zoomBy(factor, inside(x, y)),
      drag: (dx, dy) => this.showFrom(this.left - dx / this.cell[0], this.top - dy / this.cell[1]),
      tap: (event) => {
        const [x, y] = inside(event.clientX, event.clientY);
        this.pickCell(Math.floor(this.top + y / this.cell[1]), Math.floor(this.left + x / this.cell[0]));
      },
    });
    this.canvas.onkeydown = (event) => {
      const [move, factor] = [ARROWS[event.key], { "+": 2, "=": 2, "-": 0.5 }[event.key]];
      if ((!move && !factor) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      if (factor) return this.zoomBy(factor);
      const [row, column] = this.cellOf(this.picked?.()) ?? [-move[0], -move[1]];
      this.pickCell(row + move[0], column + move[1]);
      this.zoomBy(1);
    };
  }

  pickCell(row, column) {
    const { rows, columns, index } = this.plane;
    this.onPick?.(index(clamp(row, 0, rows - 1), clamp(column, 0, columns - 1)));
  }

  /** Where an index lies in the plane that is shown, if it does. */
  cellOf(index) {
    if (index && this.shown.every((at, axis) => at === index[axis])) return [0, 0, ...index].slice(-2);
  }

  /** About a point of the canvas, or else so that the picked cell is in the middle. */
  zoomBy(factor, point) {
    const [x, y] = point ?? [this.width / 2, this.height / 2];
    const picked = !point && this.cellOf(this.picked?.());
    const column = picked ? picked[1] + 0.5 : this.left + x / this.cell[0];
    const row = picked ? picked[0] + 0.5 : this.top + y / this.cell[1];
    this.zoom = clamp(this.zoom * factor, 1, Math.max(1, (4.5 * em()) / this.unit));
    this.measure();
    this.showFrom(column - x / this.cell[0], row - y / this.cell[1]);
  }

  showFrom(left, top) {
    this.left = clamp(left, 0, this.plane.columns - this.width / this.cell[0]);
    this.top = clamp(top, 0, this.plane.rows - this.height / this.cell[1]);
    this.paint();
  }

  /** Cells are square, but a long and thin map is stretched until it can be seen. */
  measure() {
    const { rows, columns } = this.plane;
    const room = byId("step").clientWidth - 2.5 * em();
    // On the way back every map has its gradient beside it.
    const paired = document.body.classList.contains("backward");
    const side = clamp(room / 2 - em() / 2, 8 * em(), (paired ? 11 : 13) * em());
    const long = Math.min(paired && room > 30 * em() ? room / 2 - em() / 2 : room, 2 * side + em());
    const widest = columns > 1.5 * rows ? long : side;
    this.unit = Math.min(widest / columns, side / rows, 3.6 * em());
    this.width = Math.max(columns * this.unit, 3.6 * em());
    this.height = Math.max(Math.min(rows * this.unit, rows > 1 ? side : 0), Math.min(rows * 2, 4) * em());
    this.cell = [this.width / columns, this.height / rows].map((size) => Math.max(size, this.unit * this.zoom));
    this.cell[1] = Math.min(this.cell[1], this.height);
  }

  draw() {
    const lead = this.lead();
    if (String(lead) !== String(this.shown) || !this.plane) {
      [this.shown, this.plane] = [lead, planeOf(this.tensor, lead)];
      this.image = imageOf(this.plane, this.plane.limit);
    }
    this.ends[0].textContent = written(-this.plane.limit, 2);
    this.ends[1].textContent = written(this.plane.limit, 2);
    const picked = this.picked?.();
    const value = this.cellOf(picked) && elementOf(this.tensor, picked);
    const where = lead.length ? `[${lead.join(", ")}]` : "";
    this.readout.textContent = value === undefined ? where : `[${picked.join(", ")}] = ${written(value)}`;
    this.measure();
    this.showFrom(this.left, this.top);
  }

  paint() {
    const { canvas, width, height, plane, left, top } = this;
    const [across, down] = this.cell;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px`, touchAction: this.zoom > 1 ? "none" : "pan-y" });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingEnabled = Math.min(across, down) < 1;
    const box = (row, column, rows = 1, columns = 1) => [(column - left) * across, (row - top) * down, columns * across, rows * down];
    pen.drawImage(this.image, ...box(0, 0, plane.rows, plane.columns));

    const cells = [];
    for (let row = Math.floor(top); row < Math.min(plane.rows, top + height / down); row++) {
      for (let column = Math.floor(left); column < Math.min(plane.columns, left + width / across); column++) {
        cells.push([row, column]);
      }
    }
    this.paintMarks(pen, this.marked ? cells : [], box);
    pen.strokeStyle = "rgb(60 60 60 / 0.6)";
    if (across > 3) for (const frame of this.frames()) pen.strokeRect(...box(...frame));
    this.digits = across > em() && down > 0.7 * em() ? this.paintNumbers(pen, cells, box) : 0;
    this.outline(pen, this.lit(), box, LIT, 2);
    this.outline(pen, [this.picked?.()], box, PICKED, 3);
  }

  /** Draws round the region that these indices make in the plane, and not round each cell. */
  outline(pen, indices, box, strokeStyle, lineWidth) {
    const cells = indices.map((index) => this.cellOf(index)).filter(Boolean);
    const inside = new Set(cells.map(String));
    Object.assign(pen, { strokeStyle, lineWidth, lineCap: "square" }).beginPath();
    for (const [row, column] of cells) {
      for (const [down, across] of Object.values(ARROWS)) {
        if (inside.has(`${row + down},${column + across}`)) continue;
        const [x, y, width, height] = box(row + (down > 0), column + (across > 0), Math.abs(across), Math.abs(down));
        pen.moveTo(x, y);
        pen.lineTo(x + width, y + height);
      }
    }
    pen.stroke();
  }

  paintMarks(pen, cells, box) {
    for (const cell of cells) {
      const [mark, [x, y, across, down]] = [this.marked(this.plane.index(...cell)), box(...cell)];
      const dot = clamp(across / 2.5, 1.5, 7);
      pen.fillStyle = mark === "winner" ? "black" : "rgb(105 105 105 / 0.55)";
      if (mark === "winner") pen.fillRect(x + 1, y + 1, dot, dot);
      else if (mark) pen.fillRect(x, y, across, down);
    }
  }

  /** With as many digits as fit every cell, and only in cells that are whole in view. */
  paintNumbers(pen, cells, box) {
    Object.assign(pen, { font: `${0.7 * em()}px Arial, sans-serif`, textAlign: "center", textBaseline: "middle" });
    const values = cells.map(([row, column]) => this.plane.values[row * this.plane.columns + column]);
    const fits = (digits) => values.every((value) => value === undefined || pen.measureText(written(value, digits)).width < this.cell[0] - 2);
    const digits = [4, 3, 2].find(fits) ?? 0;
    cells.forEach((cell, at) => {
      const [x, y, across, down] = box(...cell);
      if (!digits || values[at] === undefined || x < -1 || x + across > this.width + 1) return;
      pen.fillStyle = Math.abs(values[at]) <= 0.6 * this.plane.limit ? "black" : "white";
      pen.fillText(written(values[at], digits), x + across / 2, y + down / 2);
    });
    return digits;
  }
}

// The example and the channel stay chosen from step to step.
const chosen = {};

/** The maps of one panel, with the choices that they share. */
class Board {
  constructor() {
    [this.sizes, this.views, this.bar] = [new Map(), [], make("div", "choices")];
  }

  /** Offers a choice of `size` values, and gives a function that reads it. */
  choice(name, size) {
    this.sizes.set(name, Math.max(size, this.sizes.get(name) ?? 0));
    return () => Math.min(chosen[name] ?? 0, size - 1);
  }

  choose(changes) {
    Object.assign(chosen, changes);
    this.draw();
  }

  axesOf(tensor) {
    const names = tensor.learned ? ["filter", "input channel"] : ["example", "channel"];
    const known = tensor.shape.length === 4 || (tensor.shape.length === 3 && !tensor.learned);
    return tensor.shape.slice(0, -2).map((_, axis) => (known ? names[axis] : `dimension ${axis}`));
  }

  leadOf(tensor) {
    const readers = this.axesOf(tensor).map((name, axis) => this.choice(name, keptOf(tensor)[axis]));
    return () => readers.map((read) => read());
  }

  /** By default, a cell that is picked in one map is picked in all of the same shape. */
  map(caption, tensor, options = {}) {
    const lead = options.lead ?? this.leadOf(tensor);
    const picked = () => (String(this.pick?.shape) === String(tensor.shape) ? [...lead(), ...this.pick.index.slice(lead().length)] : undefined);
    const onPick = (index) => {
      this.pick = { shape: tensor.shape, index };
      this.draw();
    };
    const map = new TensorMap(caption, tensor, { picked, onPick, ...options, lead });
    this.views.push(map);
    return map.element;
  }

  /** A part of the panel that `tell()` writes anew after each choice. */
  live(className, tell) {
    const element = make("div", className);
    this.views.push({ draw: () => element.replaceChildren(make("div", "", tell())) });
    return element;
  }

  /** Every channel of the chosen example on one scale. Each is a button that chooses it. */
  channels(tensor, name = "channel") {
    if (tensor.shape.length !== 4 || tensor.shape[1] < 2) return null;
    const [example, channel] = [this.choice("example", keptOf(tensor)[0]), this.choice(name, keptOf(tensor)[1])];
    const strip = make("div", "channels");
    let drawn = null;
    const draw = () => {
      if (drawn !== example()) {
        const planes = range(Math.min(keptOf(tensor)[1], MOST_THUMBNAILS)).map((at) => planeOf(tensor, [example(), at]));
        const limit = Math.max(...planes.map((plane) => plane.limit));
        strip.replaceChildren(...planes.map((plane, at) => button(imageOf(plane, limit), `Channel ${at}`, () => this.choose({ [name]: at }))));
        drawn = example();
      }
      [...strip.children].forEach((child, at) => child.setAttribute("aria-pressed", at === channel()));
    };
    this.views.push({ draw });
    return strip;
  }

  /** Numbers if there are few and they fit the panel, and otherwise a map. */
  term(caption, given, className = "") {
    const tensor = tensorOf(given);
    if (!tensor) return make("div", `term ${className}`, captioned(caption), make("div", "quiet", "not kept"));
    if (!tensor.numbers) {
      const element = this.map(caption, tensor, { className });
      element.append(make("div", "norm quiet", `norm ${written(tensor.norm)}`));
      return element;
    }
    const element = make("div", `term ${className}`, captioned(caption, tensor), numbers(tensor));
    (this.written ??= []).push([element, () => this.map(caption, tensor, { className })]);
    return element;
  }

  showIn(panel, ...children) {
    panel.replaceChildren(this.bar, ...children.flat(Infinity).filter(Boolean));
    const cut = (this.written ?? []).filter(([element]) => element.scrollWidth > element.clientWidth + 1);
    for (const [element, asMap] of cut) element.replaceWith(asMap());
    for (const [name, size] of this.sizes) {
      if (size < 2) continue;
      const select = Object.assign(make("select", "", range(size).map((at) => new Option(at))), { name });
      select.onchange = () => this.choose({ [name]: select.selectedIndex });
      this.bar.append(make("label", "", `${name} `, select));
      this.views.push({ draw: () => (select.selectedIndex = Math.min(chosen[name] ?? 0, size - 1)) });
    }
    this.draw();
  }

  draw() {
    for (const view of this.views) view.draw();
  }
}
