// What the panel says at each step.

const { nodes, wentBack, words } = story;
const roots = story.roots.map((at) => nodes[at]);
const ops = nodes.filter((node) => node.op);
const leaves = nodes.filter((node) => !node.op);
const MOST_LISTED = 200;
const MOST_MAPS = 12;

const isLarge = (tensor) => !!tensor && "shelf" in tensor;
const faultOn = (node, backward) =>
  node.fault && (backward || !node.fault.backward) && make("p", "fault", node.fault.lines.join("\n"));

function heading(phase, node, backward) {
  return [
    make("p", "phase", phase),
    make("h1", "", node.title),
    node.layer && quiet(`in ${node.layer}`),
    node.line && quiet(node.line),
    faultOn(node, backward),
  ];
}

function captureHint(...tensors) {
  const hint = "Large tensors keep their numbers only inside “with gg.capture():”.";
  return tensors.includes(null) && quiet(hint);
}

function listed(items, describe) {
  const rest = items.length - MOST_LISTED;
  return [...items.slice(0, MOST_LISTED).map(describe), rest > 0 && quiet(`And ${rest} more.`)];
}

/** Leaves with their tensors. Past the first few maps, the others open on request. */
function listedLeaves(board, terms) {
  let maps = 0;
  return listed(leaves, (leaf) => {
    if (!isLarge(leaf.value ?? leaf.held) || ++maps <= MOST_MAPS) return part(leaf.title, terms(leaf, board));
    const [body, details] = [make("div", ""), make("details", "part", make("summary", "", leaf.title))];
    details.append(body);
    details.ontoggle = () => ((own) => own.showIn(body, terms(leaf, own)))(new Board());
    return details;
  });
}

function tellStart(_, board) {
  return [
    make("p", "phase", "Start"),
    make("h1", "", "The leaves"),
    say("Gradients are wanted for these tensors. The forward pass runs each op once its inputs are ready."),
    quiet("Step with the buttons, the slider or the arrow keys. In the picture, drag to pan, scroll or pinch to zoom, and pick a node to inspect it. Tab goes from node to node, and Shift with an arrow pans."),
    story.leftOut && make("p", "left-out", story.leftOut),
    !wentBack && quiet("There is no backward pass to show: call backward() before draw()."),
    listedLeaves(board, (leaf, own) => equation(own.term("data", leaf.value))),
  ];
}

function tellForward(node, board) {
  const lens = lensOn(node, board, false);
  const inputs = lens ? node.inputs.filter((input) => !isLarge(input.value)) : node.inputs;
  const gives = !(lens && isLarge(node.value));
  return [
    heading("Forward", node, false),
    lens,
    inputs.length > 0 && part("Takes", equation(listed(inputs, (input) => board.term(input.title, input.value, "input")))),
    gives && part("Gives", isLarge(node.value) && board.channels(tensorOf(node.value)), equation(board.term("data", node.value))),
    captureHint(node.value),
  ];
}

function tellSeed(_, board) {
  const seeded = roots.filter((root) => root.grad);
  return [
    heading("Backward begins", seeded.at(-1) ?? roots.at(-1), false),
    equation(seeded.map((root) => board.term(seeded.length > 1 ? `grad of ${root.title}` : "grad", root.grad, "gradient"))),
    say("The pass starts at the output and takes the ops in reverse order. A node's turn then comes only after every node that uses it, when its gradient is complete."),
  ];
}

function tellSum(share, parent, board) {
  const left = parent.uses - share.arrived;
  const state = left ? `It waits for ${left} more before its turn.` : "The sum is now complete.";
  return [
    say(`It is used ${parent.uses} times, so what it gets is added up. ${state}`),
    equation(
      share.arrived > 1 && [board.term("so far", share.before), sign("+"), board.term("product", share.product), sign("=")],
      board.term("sum", share.sum, "sum"),
    ),
  ];
}

function tellShare(node, share, board, lens) {
  const parent = nodes[share.parent];
  const broadcast = share.slope && String(parent.shape) !== String(node.shape);
  const large = isLarge(share.product);
  return part(
    `To ${parent.title}`,
    make("p", "mathematics", share.mathematics),
    make("details", "", make("summary", "quiet", `The source of the rule for ${share.argument}`), make("pre", "rule", share.rule)),
    equation(share.reads.map(([name, tensor]) => board.term(name, tensor))),
    !(lens && large && share.position < 2) &&
      equation(
        large && parent.value && board.term("data", parent.value),
        share.slope && [board.term("g", node.grad), sign("×"), board.term("local slope", share.slope, "slope"), sign(broadcast ? "→" : "=")],
        board.term(large ? "its gradient from here" : "product", share.product, "product"),
      ),
    share.batch > 1 && make("p", "summed", `Every example used it, so this gradient is summed over the batch of ${share.batch}.`),
    broadcast && !share.batch && quiet("The input was broadcast, so the products are summed back to its shape."),
    parent.uses > 1 && tellSum(share, parent, board),
  );
}

function tellBackward(node, board) {
  const lens = lensOn(node, board, true);
  const large = isLarge(node.grad);
  return [
    heading("Backward", node, true),
    Object.hasOwn(words, node.op) && say(words[node.op]),
    !lens && large && board.channels(tensorOf(node.grad)),
    !(lens && large) && equation(large && board.term("data", node.value), board.term("incoming gradient g", node.grad, "gradient")),
    lens,
    captureHint(node.grad, ...node.shares.slice(0, MOST_LISTED).map((share) => share.product)),
    listed(node.shares, (share) => tellShare(node, share, board, lens)),
  ];
}

function tellResult(_, board) {
  const differs = (leaf) => leaf.grad && leaf.held;
  return [
    make("p", "phase", "Done"),
    make("h1", "", "The gradients"),
    listedLeaves(board, (leaf, own) => [
      faultOn(leaf, true),
      equation(
        isLarge(leaf.value) && own.term("data", leaf.value),
        (leaf.grad || !leaf.held) && own.term("grad", leaf.grad, "gradient"),
        leaf.held && own.term(".grad", leaf.held, "held"),
      ),
      differs(leaf) && quiet(".grad differs: it also holds other passes, or was changed since."),
    ]),
  ];
}

const steps = [{ tell: tellStart }, ...ops.map((node) => ({ node, tell: tellForward }))];
const seedStep = steps.length;
if (wentBack) {
  steps.push({ node: roots.findLast((root) => root.grad) ?? roots.at(-1), tell: tellSeed });
  for (const node of [...ops].reverse()) steps.push({ node, tell: tellBackward });
  steps.push({ tell: tellResult });
}

// The step at which each thing becomes known. What has no entry is known from the start.

const edgesOf = (node) => node.shares.map((share) => `edge-${nodes[share.parent].card}-${node.card}`);
const known = { data: new Map(), grad: new Map(), fault: new Map(), card: new Map(), edge: new Map() };
for (const root of roots) known.grad.set(root, seedStep);
steps.forEach(({ node, tell }, at) => {
  if (tell === tellForward) {
    known.data.set(node, at);
    known.fault.set(node, at);
    if (!known.card.has(node.card)) known.card.set(node.card, at);
  } else if (tell === tellBackward) {
    for (const share of node.shares) known.grad.set(nodes[share.parent], at);
    for (const edge of edgesOf(node)) known.edge.set(edge, at);
    if (node.fault?.backward) known.fault.set(node, at);
  }
});
for (const leaf of leaves) if (leaf.fault?.backward) known.fault.set(leaf, known.grad.get(leaf));

/** What the inspector says of a node: only what is known by `step`. */
function tellFacts(node, board, step) {
  const has = (what) => !(step < known[what].get(node));
  const given = node.inputs.filter((input) => input.parent === null && input.value?.shape?.length !== 0);
  return part(
    node.title,
    node.layer && quiet(`in ${node.layer}`),
    has("fault") && faultOn(node, true),
    equation(given.map((input) => board.term(input.title, input.value, "input"))),
    has("data") && isLarge(node.value) && node.op && board.channels(tensorOf(node.value)),
    has("data")
      ? equation(
          board.term("data", node.value),
          has("grad") && node.grad && board.term("grad", node.grad, "gradient"),
          has("grad") && node.held && board.term(".grad", node.held, "held"),
        )
      : quiet(`Its value is computed at step ${known.data.get(node) + 1}.`),
    has("data") && !has("grad") && quiet(`Its gradient is complete at step ${known.grad.get(node) + 1}.`),
  );
}
