// Elements and numbers. Strings become text nodes, so a name is never read as markup.

const byId = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function button(text, label, action) {
  const element = make("button", "", text);
  element.setAttribute("aria-label", label);
  element.onclick = action;
  return element;
}

const say = (text) => make("p", "", text);
const quiet = (text) => make("p", "quiet", text);
const sign = (text) => make("div", "sign", text);
const equation = (...terms) => make("div", "equation", ...terms);
const part = (title, ...children) => make("div", "part", make("h2", "", title), ...children);
const range = (count) => Array.from({ length: count }, (_, at) => at);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function written(value, digits = 4) {
  const number = Number(Number(value).toPrecision(digits));
  const size = Math.abs(number);
  return size && (size < 10 ** -digits || size >= 1e6) ? number.toExponential() : String(number);
}

// A tensor has a `shape`, and the values of its first `kept` places along each dimension.

const story = JSON.parse(byId("story").textContent);
const tensorOf = (given) => (given && "shelf" in given ? story.shelf[given.shelf] : given);
const scalar = (value) => ({ shape: [], numbers: [value] });

function valuesOf(tensor) {
  if (tensor.numbers) return (tensor.values ??= tensor.numbers.map(Number));
  if (!tensor.values) {
    const text = atob(tensor.bytes);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    tensor.values = new (tensor.wide ? Float64Array : Float32Array)(bytes.buffer);
  }
  return tensor.values;
}

const keptOf = (tensor) => tensor.kept ?? tensor.shape;
const ravel = (index, shape) => index.reduce((flat, at, axis) => flat * shape[axis] + at, 0);
const unravel = (flat, shape) =>
  shape.map((size, axis) => Math.floor(flat / product(shape.slice(axis + 1))) % size);

/** Undefined for an element that the page left out. */
function elementOf(tensor, index) {
  const kept = keptOf(tensor);
  return index.every((at, axis) => at < kept[axis]) ? valuesOf(tensor)[ravel(index, kept)] : undefined;
}

function numbers(tensor) {
  const cells = valuesOf(tensor).map((value) => {
    const fine = Number.isFinite(value) || (value < 0 && story.masks);
    const cell = make("span", fine ? "" : "bad", written(value));
    cell.title = value;
    return cell;
  });
  const element = make("div", `numbers${cells.length > 1 ? " many" : ""}`, cells);
  if (tensor.shape.length > 1) {
    element.classList.add("matrix");
    element.style.gridTemplateColumns = `repeat(${tensor.shape.at(-1)}, auto)`;
  }
  return element;
}

const captioned = (caption, tensor) =>
  make("div", "caption", caption + (tensor?.shape.length ? ` (${tensor.shape.join("×")})` : ""));

const number = (caption, value, className = "") =>
  make("div", `term ${className}`, captioned(caption), numbers(scalar(value)));
