// The graph: what it shows at each step, and moving about in it.

const svg = document.querySelector("main svg");
const cards = [...svg.querySelectorAll('[id^="card-"], [id^="input-"]')];
const numbersIn = (element) => element.id.split("-").slice(1).map(Number);
const anchors = (role) => [...svg.querySelectorAll(`[id^="a_${role}-"]`)];

const veils = [
  ...cards.map((card) => [card, "waiting", card.id.startsWith("card") ? known.card.get(numbersIn(card)[0]) : 0]),
  ...["data", "grad", "fault"].flatMap((role) => anchors(role).map((element) => [element, "unknown", known[role].get(nodes[numbersIn(element)[0]])])),
  ...[...svg.querySelectorAll(".edge")].map((edge) => [edge, "unsent", known.edge.get(edge.classList[1])]),
];
const blocks = anchors("block");
// Graphviz gives a cell an id only if it is a link, and titles everything with its inner name.
for (const link of svg.querySelectorAll("a")) link.replaceWith(...link.childNodes);
for (const title of svg.querySelectorAll("title")) title.remove();

// Panning and zooming move the viewBox. Until the user does either, the view follows the steps.

const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
const inPicture = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const centreOf = (element) => {
  const box = element.getBoundingClientRect();
  return [box.left + box.width / 2, box.top + box.height / 2];
};
const isFollowing = () => byId("follow").getAttribute("aria-pressed") === "true";
const setFollowing = (on) => byId("follow").setAttribute("aria-pressed", on);

function zoom(factor, x, y) {
  const about = x === undefined ? inPicture(...centreOf(svg)) : inPicture(x, y);
  const width = clamp(view.width / factor, whole.width / 200, whole.width * 8);
  const ratio = width / view.width;
  view.x = about.x + (view.x - about.x) * ratio;
  view.y = about.y + (view.y - about.y) * ratio;
  view.width = width;
  view.height *= ratio;
}

function pan(dx, dy) {
  const scale = svg.getScreenCTM().a;
  view.x -= dx / scale;
  view.y -= dy / scale;
}

function panByHand(dx, dy) {
  setFollowing(false);
  pan(dx, dy);
}

function fit() {
  Object.assign(view, whole);
  zoom(Math.min(1, em() / 7.5 / svg.getScreenCTM().a));
  setFollowing(true);
}

function bringIntoView(element) {
  const [box, frame] = [element.getBoundingClientRect(), svg.getBoundingClientRect()];
  const [from, to] = [centreOf(element), centreOf(svg)];
  const outside = [box.left < frame.left || box.right > frame.right, box.top < frame.top || box.bottom > frame.bottom];
  pan(...outside.map((is, axis) => (is ? to[axis] - from[axis] : 0)));
}

/** A tall graph starts close enough to read, though never wider than the screen. */
function frameStart() {
  fit();
  const scale = svg.getScreenCTM().a;
  const widest = svg.getBoundingClientRect().width / (whole.width > 4 * whole.height ? 0 : whole.width);
  const readable = Math.min(em() / 16, widest);
  if (scale < 0.8 * readable) {
    zoom(readable / scale);
    bringIntoView(cards.find((card) => card.id === "input-0") ?? byId("card-0"));
  }
}

function showStep(step) {
  const { node, tell } = steps[step];
  for (const [element, veil, from] of veils) element.classList.toggle(veil, step < from);
  for (const element of svg.querySelectorAll(".current")) element.classList.remove("current");
  byId("where").textContent = node?.folded ? `Now in ${node.layer ?? node.title}` : "";
  if (!node) return;
  const [card, index] = [byId(`card-${node.card}`), nodes.indexOf(node)];
  const names = tell === tellSeed ? [] : [...new Set(edgesOf(node))];
  const edges = names.flatMap((name) => [...svg.getElementsByClassName(name)]);
  const rows = blocks.filter((row) => numbersIn(row)[0] <= index && index <= numbersIn(row)[1]);
  for (const element of [card, ...edges, ...rows]) element.classList.add("current");
  if (isFollowing()) bringIntoView(rows[0] ?? card);
}
