// Buttons, keys and the address, which holds the step.

let current = 0;
let inspected = null;

function inspect(card) {
  const [panel, board] = [byId("inspector"), new Board()];
  inspected = card;
  panel.hidden = !card;
  if (!card) return;
  const [at] = numbersIn(card);
  const input = card.id.startsWith("input") && story.inputs[at];
  const parts = input
    ? part(input.title, isLarge(input.value) && board.channels(tensorOf(input.value)), equation(board.term("data", input.value)), captureHint(input.value))
    : listed(nodes.filter((node) => node.card === at), (node) => tellFacts(node, board, current));
  board.showIn(panel, button("Close", "Close the inspector", () => inspect(null)), make("p", "phase", "Inspecting"), parts);
}

function show(step) {
  current = clamp(step, 0, steps.length - 1);
  const [{ node, tell }, board] = [steps[current], new Board()];
  document.body.classList.toggle("backward", current >= seedStep);
  board.showIn(byId("step"), tell(node, board));
  byId("slider").value = current;
  byId("step").parentElement.scrollTop = 0;
  byId("counter").value = `${current + 1} of ${steps.length}`;
  byId("first").disabled = byId("back").disabled = current === 0;
  byId("next").disabled = byId("last").disabled = current === steps.length - 1;
  showStep(current);
  inspect(inspected);
}

const stepInAddress = () => Number(location.hash.match(/^#step=(\d+)$/)?.[1] ?? 1) - 1;

function go(step) {
  show(step);
  // In a notebook the page has no address of its own.
  if (window === window.top && stepInAddress() !== current) location.hash = `step=${current + 1}`;
}

function toggleTheme() {
  document.documentElement.classList.toggle("dark");
}

function toggleFollowing() {
  setFollowing(!isFollowing());
  showStep(current);
}

const actions = {
  first: [() => go(0), "Home"],
  back: [() => go(current - 1), "ArrowLeft", "PageUp"],
  next: [() => go(current + 1), "ArrowRight", "PageDown"],
  last: [() => go(Infinity), "End"],
  in: [() => zoom(1.25), "+", "="],
  out: [() => zoom(0.8), "-"],
  fit: [fit, "0"],
  follow: [toggleFollowing, "f"],
  theme: [toggleTheme, "d"],
};
for (const [id, [action]] of Object.entries(actions)) byId(id).onclick = () => action();

window.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches?.("select")) return;
  const [move, card] = [event.shiftKey && ARROWS[event.key], cards.find((each) => each === event.target)];
  const [action] = Object.values(actions).find((entry) => entry.includes(event.key)) ?? [];
  if (move) panByHand(-60 * move[1], -60 * move[0]);
  else if (card && (event.key === "Enter" || event.key === " ")) inspect(card);
  else if (event.key === "Escape") inspect(null);
  else if (action) action();
  else return;
  event.preventDefault();
});
window.addEventListener("hashchange", () => stepInAddress() === current || show(stepInAddress()));

Object.assign(byId("slider"), {
  max: steps.length - 1,
  oninput: (event) => show(Number(event.target.value)),
  onchange: (event) => go(Number(event.target.value)),
});

for (const card of cards) {
  card.setAttribute("tabindex", 0);
  card.setAttribute("role", "button");
  card.addEventListener("focus", () => card.matches(":focus-visible") && bringIntoView(card));
}
onGestures(svg, { drag: panByHand, zoom, tap: (_, target) => inspect(cards.find((card) => card.contains(target))) });

let width = window.innerWidth;
window.addEventListener("resize", () => width === (width = window.innerWidth) || show(current));

if (matchMedia("(prefers-color-scheme: dark)").matches) toggleTheme();
document.body.classList.toggle("wide", story.shelf.length > 0);
frameStart();
show(stepInAddress());
