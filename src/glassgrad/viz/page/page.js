"use strict";

const byId = (id) => document.getElementById(id);
const { nodes, wentBack, words } = JSON.parse(byId("story").textContent);
const svg = document.querySelector("main svg");
const root = nodes.at(-1);
const ops = nodes.filter((node) => node.op);
const leaves = nodes.filter((node) => !node.op);
const MOST_LISTED = 200;

// Writing. Strings become text nodes, so a name is never read as markup.

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

const quiet = (text) => make("p", "quiet", text);
const sign = (text) => make("div", "sign", text);
const equation = (...terms) => make("div", "equation", ...terms);
const part = (title, ...children) => make("div", "part", make("h2", "", title), ...children);

function written(value) {
  const number = Number(Number(value).toPrecision(4));
  const size = Math.abs(number);
  return size && (size < 1e-4 || size >= 1e6) ? number.toExponential() : String(number);
}

function grid(className, columns, cells) {
  const element = make("div", className, cells);
  element.style.gridTemplateColumns = `repeat(${columns}, auto)`;
  return element;
}

function numbers(tensor) {
  const cells = tensor.numbers.map((value) => {
    const cell = make("span", Number.isFinite(value) ? "" : "bad", written(value));
    cell.title = value;
    return cell;
  });
  const last = tensor.shape.at(-1) || 1;
  return grid(cells.length > 1 ? "numbers many" : "numbers", last > 8 ? 4 : last, cells);
}

function summary(tensor) {
  const cells = tensor.heat.flat().map((heat) => {
    const cell = make("span", "");
    cell.style.background = Number.isFinite(heat) ? `rgb(45 52 64 / ${heat})` : "var(--alarm)";
    return cell;
  });
  return [
    grid("heat", tensor.heat[0].length, cells),
    make("div", "norm", `norm ${written(tensor.norm)}`),
    make("div", "quiet", tensor.range.map(written).join(" to ")),
  ];
}

function term(caption, tensor, className = "") {
  const shape = tensor?.shape.length ? ` (${tensor.shape.join("×")})` : "";
  let body = make("div", "quiet", "not kept");
  if (tensor) body = tensor.numbers ? numbers(tensor) : summary(tensor);
  return make("div", `term ${className}`, make("div", "caption", caption + shape), body);
}

function heading(phase, node) {
  return [
    make("p", "phase", phase),
    make("h1", "", node.title),
    node.layer && quiet(`in ${node.layer}`),
    node.line && quiet(node.line),
    node.faults.length > 0 && make("p", "fault", node.faults.join("\n")),
  ];
}

function captureHint(...tensors) {
  const hint = "Large tensors keep their numbers only inside “with gg.capture():”.";
  return tensors.includes(null) && quiet(hint);
}

function facts(node) {
  return equation(
    term("data", node.value),
    node.grad && term("grad", node.grad, "gradient"),
    node.held && term(".grad", node.held, "held"),
  );
}

function listed(items, describe) {
  const rest = items.length - MOST_LISTED;
  return [...items.slice(0, MOST_LISTED).map(describe), rest > 0 && quiet(`And ${rest} more.`)];
}

// The steps.

function tellStart() {
  return [
    make("p", "phase", "Start"),
    make("h1", "", "The leaves"),
    make("p", "", "Gradients are wanted for these tensors. The forward pass runs each op once its inputs are ready."),
    quiet("Step with the buttons, the slider or the arrow keys. Drag to pan, scroll to zoom, and click a node to inspect it."),
    !wentBack && quiet("There is no backward pass to show: call backward() before draw()."),
    ...listed(leaves, (leaf) => part(leaf.title, equation(term("data", leaf.value)))),
  ];
}

function tellForward(node) {
  const parents = node.shares.map((share) => nodes[share.parent]);
  const inputs = [...node.constants, ...parents.map((parent) => [parent.title, parent.value])];
  return [
    ...heading("Forward", node),
    part("Takes", equation(listed(inputs, ([name, value]) => term(name, value)))),
    part("Gives", equation(term("data", node.value))),
    captureHint(node.value),
  ];
}

function tellSeed() {
  return [
    ...heading("Backward begins", root),
    equation(term("grad", root.grad, "gradient")),
    make("p", "", "The pass starts at the output and takes the ops in reverse order. A node's turn then comes only after every node that uses it, when its gradient is complete."),
  ];
}

function tellSum(share, parent) {
  const left = parent.uses - share.arrived;
  const state = left ? `It waits for ${left} more before its turn.` : "The sum is now complete.";
  return [
    make("p", "", `It is used ${parent.uses} times, so what it gets is added up. ${state}`),
    equation(
      share.arrived > 1 && [term("so far", share.before), sign("+"), term("product", share.product), sign("=")],
      term("sum", share.sum, "sum"),
    ),
  ];
}

function tellShare(node, share) {
  const parent = nodes[share.parent];
  const broadcast = share.slope && String(parent.shape) !== String(node.shape);
  return part(
    `To ${parent.title}`,
    make("div", "caption", `local rule for ${share.argument}`),
    make("pre", "rule", share.rule),
    equation(share.reads.map(([name, tensor]) => term(name, tensor))),
    equation(
      share.slope && [term("g", node.grad), sign("×"), term("local slope", share.slope, "slope"), sign(broadcast ? "→" : "=")],
      term("product", share.product, "product"),
    ),
    broadcast && quiet("The input was broadcast, so the products are summed back to its shape."),
    parent.uses > 1 && tellSum(share, parent),
  );
}

function tellBackward(node) {
  return [
    ...heading("Backward", node),
    equation(term("incoming gradient g", node.grad, "gradient")),
    Object.hasOwn(words, node.op) && make("p", "", words[node.op]),
    captureHint(node.grad, ...node.shares.slice(0, MOST_LISTED).map((share) => share.product)),
    ...listed(node.shares, (share) => tellShare(node, share)),
  ];
}

function tellResult() {
  const differs = (leaf) => leaf.grad && leaf.held && JSON.stringify(leaf.grad) !== JSON.stringify(leaf.held);
  return [
    make("p", "phase", "Done"),
    make("h1", "", "The gradients"),
    ...listed(leaves, (leaf) =>
      part(
        leaf.title,
        equation(
          (leaf.grad || !leaf.held) && term("grad", leaf.grad, "gradient"),
          (!leaf.grad || differs(leaf)) && leaf.held && term(".grad", leaf.held, "held"),
        ),
        differs(leaf) && quiet(".grad differs: it also holds other passes, or was changed since."),
      ),
    ),
  ];
}

const steps = [{ tell: tellStart }, ...ops.map((node) => ({ node, tell: tellForward }))];
const seedStep = steps.length;
if (wentBack) {
  steps.push({ node: root, tell: tellSeed });
  for (const node of [...ops].reverse()) steps.push({ node, tell: tellBackward });
  steps.push({ tell: tellResult });
}

// When each thing in the picture becomes known.

const edgesOf = (node) => node.shares.map((share) => `edge-${nodes[share.parent].card}-${node.card}`);
const known = { data: new Map(), grad: new Map([[root, seedStep]]), card: new Map(), edge: new Map() };
steps.forEach(({ node, tell }, at) => {
  if (tell === tellForward) {
    known.data.set(node, at);
    if (!known.card.has(node.card)) known.card.set(node.card, at);
  } else if (tell === tellBackward) {
    for (const share of node.shares) known.grad.set(nodes[share.parent], at);
    for (const edge of edgesOf(node)) known.edge.set(edge, at);
  }
});

const cards = [...svg.querySelectorAll('[id^="card-"]')];
const cardOf = (element) => Number(element.id.split("-")[1]);
const veils = cards.map((card) => [card, "waiting", known.card.get(cardOf(card))]);
for (const element of svg.querySelectorAll('[id^="a_data-"], [id^="a_grad-"]')) {
  const [role, index] = element.id.slice("a_".length).split("-");
  veils.push([element, "unknown", known[role].get(nodes[index])]);
}
for (const edge of svg.querySelectorAll(".edge")) {
  veils.push([edge, "unsent", known.edge.get(edge.classList[1])]);
}
// Graphviz gives a cell an id only if it is a link, and titles everything with its inner name.
for (const link of svg.querySelectorAll("a")) link.replaceWith(...link.childNodes);
for (const title of svg.querySelectorAll("title")) title.remove();

// Panning and zooming move the viewBox.

const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
const inPicture = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const middle = (box) => inPicture(box.left + box.width / 2, box.top + box.height / 2);

function zoom(factor, about = middle(svg.getBoundingClientRect())) {
  const width = Math.min(Math.max(view.width / factor, whole.width / 200), whole.width * 8);
  const ratio = width / view.width;
  view.x = about.x + (view.x - about.x) * ratio;
  view.y = about.y + (view.y - about.y) * ratio;
  view.width = width;
  view.height *= ratio;
}

function pan(from, to) {
  view.x += from.x - to.x;
  view.y += from.y - to.y;
}

function fit() {
  Object.assign(view, whole);
  zoom(Math.min(1, 2 / svg.getScreenCTM().a));
}

function bringIntoView(card) {
  const box = card.getBoundingClientRect();
  const frame = svg.getBoundingClientRect();
  const gaps = [box.left - frame.left, frame.right - box.right, box.top - frame.top, frame.bottom - box.bottom];
  if (Math.min(...gaps) < 0) pan(middle(box), middle(frame));
}

let pressed = null;
svg.addEventListener("pointerdown", (event) => {
  pressed = { x: event.clientX, y: event.clientY, point: inPicture(event.clientX, event.clientY) };
});
window.addEventListener("pointermove", (event) => {
  if (pressed && event.buttons) pan(pressed.point, inPicture(event.clientX, event.clientY));
});
window.addEventListener("pointerup", (event) => {
  const clicked = pressed && Math.hypot(event.clientX - pressed.x, event.clientY - pressed.y) < 4;
  if (clicked) inspect(event.target.closest('[id^="card-"]'));
  pressed = null;
});
svg.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 500), inPicture(event.clientX, event.clientY));
  },
  { passive: false },
);

// The controls.

function inspect(card) {
  const panel = byId("inspector");
  panel.hidden = !card;
  if (!card) return;
  const close = make("button", "", "Close");
  close.onclick = () => inspect(null);
  const inside = nodes.filter((node) => node.card === cardOf(card));
  const parts = listed(inside, (node) => part(node.title, heading("", node).slice(2), facts(node)));
  panel.replaceChildren(close, make("p", "phase", "Inspecting"), quiet("As at the last step."), ...parts.filter(Boolean));
  panel.scrollIntoView();
}

let current = 0;

function go(step) {
  current = Math.min(Math.max(step, 0), steps.length - 1);
  const { node, tell } = steps[current];
  byId("step").replaceChildren(...tell(node).filter(Boolean));
  byId("slider").value = current;
  byId("step").parentElement.scrollTop = 0;
  byId("counter").value = `${current + 1} of ${steps.length}`;
  byId("first").disabled = byId("back").disabled = current === 0;
  byId("next").disabled = byId("last").disabled = current === steps.length - 1;
  document.body.classList.toggle("backward", current >= seedStep);

  for (const [element, veil, from] of veils) element.classList.toggle(veil, current < from);
  for (const element of svg.querySelectorAll(".current")) element.classList.remove("current");
  if (!node) return;
  const card = byId(`card-${node.card}`);
  const names = tell === tellSeed ? [] : [...new Set(edgesOf(node))];
  const edges = names.flatMap((name) => [...svg.getElementsByClassName(name)]);
  for (const element of [card, ...edges]) element.classList.add("current");
  bringIntoView(card);
}

const actions = {
  first: [() => go(0), "Home"],
  back: [() => go(current - 1), "ArrowLeft", "PageUp"],
  next: [() => go(current + 1), "ArrowRight", "PageDown"],
  last: [() => go(Infinity), "End"],
  in: [() => zoom(1.25), "+", "="],
  out: [() => zoom(0.8), "-"],
  fit: [fit, "0"],
};
for (const [id, [action]] of Object.entries(actions)) byId(id).onclick = () => action();
window.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") inspect(null);
  const found = Object.values(actions).find((entry) => entry.includes(event.key));
  if (!found) return;
  event.preventDefault();
  found[0]();
});
byId("slider").max = steps.length - 1;
byId("slider").oninput = (event) => go(Number(event.target.value));

fit();
// A long graph starts close enough to read, and the view follows the steps.
if (svg.getScreenCTM().a < 0.6) {
  zoom(0.9 / svg.getScreenCTM().a);
  bringIntoView(byId("card-0"));
}
go(0);
