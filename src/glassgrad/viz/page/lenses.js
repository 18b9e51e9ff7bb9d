// A lens shows which elements of an op's inputs made a picked element, forward or backward.

/**
 * Works out one element as a sum of products, beside what the engine got. `pair(group, row,
 * column)` gives two factors, or null for no term. The group numbered `shown` is spelled out.
 */
function working({ names, rows, columns, pair, groups = 1, shown = 0, groupName, bias, engine, title }) {
  const spelled = [[], [], []];
  let complete = true;
  const sums = range(groups).map((group) => {
    let sum;
    for (let at = 0; at < rows * columns; at++) {
      const factors = pair(group, Math.floor(at / columns), at % columns);
      const known = !factors?.includes(undefined);
      const term = factors && known ? (factors[1] === 0 ? 0 : factors[0] * factors[1]) : undefined;
      complete &&= known;
      if (known) sum = (sum ?? 0) + (term ?? 0);
      if (group === shown) [factors?.[0], factors?.[1], term].forEach((value, which) => spelled[which].push(value));
    }
    return sum;
  });
  const picture = (caption, shape, values) => {
    const map = new TensorMap(caption, { shape, values }, {});
    map.onPick = (index) => {
      map.picked = () => index;
      map.draw();
    };
    map.draw();
    return map.element;
  };
  const shape = rows > 1 ? [rows, columns] : [columns];
  const total = sums.reduce((all, sum) => all + (sum ?? 0), 0);
  const worked = total + (bias ?? 0);
  return [
    make("h2", "", title),
    equation(picture(names[0], shape, spelled[0]), sign("×"), picture(names[1], shape, spelled[1]), sign("="), picture("products", shape, spelled[2])),
    groups > 1 && quiet(`Those are for ${groupName} ${shown}. Every ${groupName} has such a sum, and they are added up.`),
    groups > 1 && equation(picture(`sum for each ${groupName}`, [groups], sums)),
    equation(
      bias !== undefined && [number("sum of the products", total), sign("+"), number("bias", bias), sign("=")],
      number(complete ? "total" : "total of the terms in this page", worked, complete ? "worked" : "partial"),
      engine !== undefined && number("the engine's value", engine, "engine"),
    ),
    !complete && quiet("The rest comes from terms that were left out to keep the page small."),
  ];
}

/** The tensors of a step, and one picked cell among them. */
class Lens {
  constructor(node, board, backward) {
    Object.assign(this, { node, board, backward, settings: node.lens });
    [this.out, this.g] = [tensorOf(node.value), tensorOf(node.grad)];
  }

  input = (position) => tensorOf(this.node.inputs.find((input) => input.position === position)?.value);
  sent = (position) => tensorOf(this.node.shares.find((share) => share.position === position)?.product);

  /** Starts with the middle cell of a tensor picked. */
  pickMiddle(on, tensor) {
    this.pick = { on, cell: keptOf(tensor).slice(-2).map((size) => size >> 1) };
  }

  /** The value, and on the way back its gradient beside it. */
  maps(on, caption, value, gradient, { pickable = true, ...options } = {}) {
    const lead = options.lead ?? this.board.leadOf(value);
    const picked = () => (this.pick.on === on ? [...lead(), ...this.pick.cell] : undefined);
    const onPick = (index) => {
      if (pickable) this.pick = { on, cell: index.slice(-2) };
      this.board.draw();
    };
    const map = (name, tensor, kind) => this.board.map(name, tensor, { picked, onPick, ...options, lead, className: `${kind}-${on}` });
    const both = [map(caption, value, "value"), this.backward && gradient && map(on === "out" ? "its gradient, g" : "its gradient", gradient, "gradient")];
    return this.backward ? equation(both) : both;
  }

  /** Forward, the inputs come first. Backward, the output does. */
  laidOut(inputs, output, hint, tell) {
    const strip = this.board.channels(this.backward ? this.g : this.out);
    const maps = this.backward ? equation(output, inputs) : equation(inputs, sign("→"), output);
    return [quiet(hint), strip, maps, this.board.live("part working", tell)];
  }
}

/** Where the windows of a convolution or a pooling lie. */
function windowsOf({ size, stride, dilation, before }, x, out) {
  const pixel = (cell, tap) => {
    const place = [0, 1].map((axis) => cell[axis] * stride[axis] + tap[axis] * dilation[axis] - before[axis]);
    return place.every((at, axis) => at >= 0 && at < x.shape[2 + axis]) ? place : null;
  };
  const windowAt = (place, tap) => {
    const cell = [0, 1].map((axis) => (place[axis] + before[axis] - tap[axis] * dilation[axis]) / stride[axis]);
    return cell.every((at, axis) => Number.isInteger(at) && at >= 0 && at < out.shape[2 + axis]) ? cell.map(Math.abs) : null;
  };
  const all = (shape) => range(product(shape)).map((flat) => unravel(flat, shape));
  return { pixel, windowAt, taps: all(size), cells: all(out.shape.slice(2)), rows: size[0], columns: size[1] };
}

const within = (lead, cells) => cells.filter(Boolean).map((cell) => [...lead, ...cell]);

function convolution(lens) {
  const { board, out, g, backward } = lens;
  const [x, w, bias, dx, dw] = [lens.input(0), lens.input(1), lens.input(2), lens.sent(0), lens.sent(1)];
  const { pixel, windowAt, taps, cells, rows, columns } = windowsOf(lens.settings, x, out);
  const [n, f] = [board.choice("example", keptOf(out)[0]), board.choice("channel", keptOf(out)[1])];
  const c = board.choice("input channel", keptOf(w)[1]);
  const filters = w.shape[0] / lens.settings.groups; // in each group
  const group = () => Math.floor(f() / filters);
  const channel = (at = c()) => group() * w.shape[1] + at;
  const [ofX, ofW, ofOut] = [() => [n(), channel()], () => [f(), c()], () => [n(), f()]];
  if (backward) lens.pickMiddle(dw ? "w" : "x", dw ?? x);
  else lens.pickMiddle("out", out);
  const by = (cases) => () => cases[lens.pick.on]?.(lens.pick.cell) ?? [];
  const lit = {
    x: by({ out: (cell) => within(ofX(), taps.map((tap) => pixel(cell, tap))), w: (tap) => within(ofX(), cells.map((cell) => pixel(cell, tap))) }),
    w: by({ out: () => within(ofW(), taps), x: (place) => within(ofW(), taps.filter((tap) => windowAt(place, tap))) }),
    out: by({ x: (place) => within(ofOut(), taps.map((tap) => windowAt(place, tap))), w: (tap) => within(ofOut(), cells.filter((cell) => pixel(cell, tap))) }),
  };
  const workings = {
    out: (cell) => ({
      title: `Where output [${[...ofOut(), ...cell].join(", ")}] comes from`,
      names: ["window", "filter"], rows, columns, groups: w.shape[1], shown: c(), groupName: "input channel",
      pair: (at, ...tap) => pixel(cell, tap) && [elementOf(x, [n(), channel(at), ...pixel(cell, tap)]), elementOf(w, [f(), at, ...tap])],
      bias: bias && elementOf(bias, [f()]),
      engine: elementOf(out, [...ofOut(), ...cell]),
    }),
    x: (place) => ({
      title: `Where the gradient of pixel [${[...ofX(), ...place].join(", ")}] comes from`,
      names: ["g of the outputs that saw it", "the weights that they gave it"], rows, columns,
      groups: filters, shown: f() % filters, groupName: "filter",
      pair: (at, ...tap) => {
        const [cell, filter] = [windowAt(place, tap), group() * filters + at];
        return cell && [elementOf(g, [n(), filter, ...cell]), elementOf(w, [filter, c(), ...tap])];
      },
      engine: elementOf(dx, [...ofX(), ...place]),
    }),
    w: (tap) => ({
      title: `Where the gradient of weight [${[...ofW(), ...tap].join(", ")}] comes from`,
      names: ["g", "the pixels that the weight multiplied"], rows: out.shape[2], columns: out.shape[3],
      groups: out.shape[0], shown: n(), groupName: "example",
      pair: (at, ...cell) => pixel(cell, tap) && [elementOf(g, [at, f(), ...cell]), elementOf(x, [at, channel(), ...pixel(cell, tap)])],
      engine: elementOf(dw, [...ofW(), ...tap]),
    }),
  };
  return lens.laidOut(
    [
      lens.maps("x", "input", x, dx, { lead: ofX, lit: lit.x, pickable: backward && !!dx }),
      lens.maps("w", "filter", w, dw, { lead: ofW, lit: lit.w, pickable: backward && !!dw }),
    ],
    lens.maps("out", "output", out, g, { lead: ofOut, lit: lit.out, pickable: !backward }),
    backward ? `Pick ${[dw && "a weight", dx && "an input pixel"].filter(Boolean).join(" or ")}.` : "Pick an output. Its window lights up.",
    () => working(workings[lens.pick.on](lens.pick.cell)),
  );
}

function pooling(lens) {
  const { out, g, backward, settings } = lens;
  const [x, dx, divisors] = [lens.input(0), lens.sent(0), tensorOf(settings.divisors)];
  const { pixel, windowAt, taps, cells, rows, columns } = windowsOf(settings, x, out);
  const lead = lens.board.leadOf(x);
  const read = (place) => elementOf(x, [...lead(), ...place]);
  // The first largest value wins, and a NaN is larger than any.
  const beats = (a, b) => a > b || (Number.isNaN(a) && !Number.isNaN(b));
  const winner = (cell) => taps.map((tap) => pixel(cell, tap)).filter(Boolean).reduce((best, place) => (beats(read(place), read(best)) ? place : best));
  const share = (cell, place) => (divisors ? 1 / elementOf(divisors, cell) : Number(String(winner(cell)) === String(place)));
  const marked = ([, , ...place]) => taps.some((tap) => windowAt(place, tap) && share(windowAt(place, tap), place)) && "winner";
  const extent = [0, 1].map((axis) => (settings.size[axis] - 1) * settings.dilation[axis] + 1);
  const frames = () => cells.map((cell) => [...cell.map((at, axis) => at * settings.stride[axis] - settings.before[axis]), ...extent]);
  const linked = (find) => () => within(lead(), taps.map((tap) => find(lens.pick.cell, tap)));
  lens.pickMiddle(backward ? "x" : "out", backward ? x : out);
  const tell = () => {
    const { cell } = lens.pick;
    const [where, weights] = [`[${[...lead(), ...cell].join(", ")}]`, divisors ? "its share of the mean" : "1 for the winner"];
    const forward = (_, ...tap) => pixel(cell, tap) && [read(pixel(cell, tap)), share(cell, pixel(cell, tap))];
    const back = (_, ...tap) => windowAt(cell, tap) && [elementOf(g, [...lead(), ...windowAt(cell, tap)]), share(windowAt(cell, tap), cell)];
    return working({
      title: backward ? `Where the gradient of pixel ${where} comes from` : `Where output ${where} comes from`,
      names: [backward ? "g of the windows that hold it" : "window", weights], rows, columns,
      pair: backward ? back : forward,
      engine: elementOf(backward ? dx : out, [...lead(), ...cell]),
    });
  };
  return lens.laidOut(
    lens.maps("x", "input", x, dx, { frames, marked: !divisors && marked, pickable: backward, ...(!backward && { lit: linked(pixel) }) }),
    lens.maps("out", "output", out, g, { lead, pickable: !backward, ...(backward && { lit: linked(windowAt) }) }),
    `The windows are outlined${divisors ? "" : ", and a dot marks each winner"}. Pick ${backward ? "an input pixel" : "an output"}.`,
    tell,
  );
}

/** ReLU and dropout multiply each element by a factor, which is 0 for some. */
function gate(lens) {
  const { out, g, backward, settings } = lens;
  const [x, dx, factors] = [lens.input(0), lens.sent(0), tensorOf(settings.factors)];
  const factor = (index) => (factors ? elementOf(factors, index) : Number(elementOf(out, index) !== 0));
  const marked = (index) => factor(index) === 0 && "blocked";
  const lead = lens.board.leadOf(x);
  const verb = factors ? "dropped" : "blocked";
  lens.pickMiddle("x", x);
  const picked = () => [...lead(), ...lens.pick.cell];
  const onPick = (index) => {
    lens.pick.cell = index.slice(-2);
    lens.board.draw();
  };
  const tell = () => {
    const { rows, columns, index } = planeOf(x, lead());
    const count = range(rows * columns).filter((at) => marked(index(Math.floor(at / columns), at % columns))).length;
    const given = elementOf(backward ? g : x, picked());
    return [
      make("p", "count", `${count} of the ${rows * columns} elements of this map are ${verb}.`),
      equation(
        number(`${backward ? "g" : "input"} [${picked().join(", ")}]`, given), sign("×"), number("factor", factor(picked())), sign("="),
        number("product", factor(picked()) && given * factor(picked()), "worked"),
        number("the engine's value", elementOf(backward ? dx : out, picked()), "engine"),
      ),
    ];
  };
  return lens.laidOut(
    lens.maps("x", "input", x, dx, { marked: backward && marked, picked, onPick }),
    lens.maps("out", "output", out, g, { marked: !backward && marked, picked, onPick }),
    `What is ${verb} is grey.`,
    tell,
  );
}

function reshaping(lens) {
  const { board, out, g, backward } = lens;
  const [x, dx] = [lens.input(0), lens.sent(0)];
  const lead = board.leadOf(x);
  lens.pickMiddle("x", x);
  const source = () => [...lead(), ...lens.pick.cell];
  const moved = (index, from = x, to = out) => unravel(ravel(index, from.shape), to.shape);
  const onPick = (index) => {
    const origin = moved(index, out, x);
    if (elementOf(x, origin) === undefined) return;
    lens.pick.cell = origin.slice(-2);
    board.choose(Object.fromEntries(board.axesOf(x).map((name, axis) => [name, origin[axis]])));
  };
  const lit = () => {
    const { rows, columns, index } = planeOf(x, lead());
    return x.shape.length > 2 ? range(rows * columns).map((at) => moved(index(Math.floor(at / columns), at % columns))) : [];
  };
  return lens.laidOut(
    lens.maps("x", "input", x, dx),
    lens.maps("out", "output", out, g, { lead: () => moved(source()).slice(0, -2), picked: () => moved(source()), onPick, lit }),
    "Elements keep their order: row by row, map after map. Pick one on either side.",
    () => [
      say(`Input [${source().join(", ")}] becomes output [${moved(source()).join(", ")}].`),
      equation(
        number(backward ? "g there" : "the input there", backward ? elementOf(g, moved(source())) : elementOf(x, source()), "worked"), sign("→"),
        number(backward ? "the input's gradient" : "the output", backward ? elementOf(dx, source()) : elementOf(out, moved(source())), "engine"),
      ),
    ],
  );
}

/** `x @ y`, or a dense layer, whose weight is y transposed. */
function matrixProduct(lens) {
  const { out, g, backward, node } = lens;
  const [x, y, bias, dx, dy] = [lens.input(0), lens.input(1), lens.input(2), lens.sent(0), lens.sent(1)];
  const dense = node.op === "linear";
  const turned = (cell) => (dense ? [cell[1], cell[0]] : cell);
  const [[rows, columns], inner, batch] = [out.shape.slice(-2), x.shape.at(-1), out.shape.slice(0, -2)];
  const lead = lens.board.leadOf(out);
  // A leading dimension that is missing or of size 1 was broadcast.
  const leadIn = (tensor, full = lead()) => tensor.shape.slice(0, -2).map((size, axis, own) => (size > 1 ? full[axis + full.length - own.length] : 0));
  const readX = (full, row, k) => elementOf(x, [...leadIn(x, full), row, k]);
  const readY = (full, k, column) => elementOf(y, [...leadIn(y, full), ...turned([k, column])]);
  const sharing = (tensor) => {
    const leads = range(product(batch)).map((flat) => unravel(flat, batch)).filter((full) => String(leadIn(tensor, full)) === String(leadIn(tensor)));
    return [leads, { rows: 1, groups: leads.length, shown: leads.map(String).indexOf(String(lead())), groupName: "matrix of the batch" }];
  };
  if (backward) lens.pickMiddle(dy ? "w" : "x", dy ?? x);
  else lens.pickMiddle("out", out);
  // The row of x and the column of y that the picked cell belongs to. Null stands for all.
  const lines = () => ({ out: (i, j) => [i, null, j], x: (i, k) => [i, k, null], w: (...cell) => [null, ...turned(cell)] })[lens.pick.on](...lens.pick.cell);
  const lit = (on, tensor, first, second, order = (cell) => cell) => () => {
    const places = [first, second].map((axis) => (lines()[axis] === null ? range([rows, inner, columns][axis]) : [lines()[axis]]));
    return lens.pick.on === on ? [] : within(leadIn(tensor), places[0].flatMap((a) => places[1].map((b) => order([a, b]))));
  };
  const tell = () => {
    const [[i, k, j], { on, cell }] = [lines(), lens.pick];
    const [where, line] = [`[${cell.join(", ")}]`, dense ? "row of the weight" : "column of the second matrix"];
    if (on === "out") {
      const pair = (_, __, at) => [readX(lead(), i, at), readY(lead(), at, j)];
      const ends = { bias: bias && elementOf(bias, [j]), engine: elementOf(out, [...lead(), ...cell]) };
      return working({ title: `Where output ${where} comes from`, names: ["row of the input", line], rows: 1, columns: inner, pair, ...ends });
    }
    const [leads, groups] = sharing(on === "x" ? x : y);
    const title = `Where the gradient of ${on === "x" ? "input" : dense ? "weight" : "element"} ${where} comes from`;
    const engine = elementOf(on === "x" ? dx : dy, [...leadIn(on === "x" ? x : y), ...cell]);
    if (on === "x") {
      const pair = (group, _, at) => [elementOf(g, [...leads[group], i, at]), readY(leads[group], k, at)];
      return working({ title, names: ["row of g", "what it was multiplied by"], columns, pair, engine, ...groups });
    }
    const pair = (group, _, at) => [elementOf(g, [...leads[group], at, j]), readX(leads[group], at, k)];
    return working({ title, names: [dense ? "g, for each example" : "column of g", "what it multiplied"], columns: rows, pair, engine, ...groups });
  };
  return lens.laidOut(
    [
      lens.maps("x", "input", x, dx, { lead: () => leadIn(x), lit: lit("x", x, 0, 1), pickable: backward && !!dx }),
      lens.maps("w", dense ? "weight" : "second matrix", y, dy, { lead: () => leadIn(y), lit: lit("w", y, 1, 2, turned), pickable: backward && !!dy }),
    ],
    lens.maps("out", "output", out, g, { lead, lit: lit("out", out, 0, 2), pickable: !backward }),
    backward ? "Pick an element that has a gradient." : "Pick an output. Its row and its column light up.",
    tell,
  );
}

function classification(lens) {
  const MOST_CLASSES = 20;
  const { board, backward, g } = lens;
  const [scores, sent, labels] = [lens.input(0), lens.sent(0), tensorOf(lens.settings.labels)];
  const [count, classes] = scores.shape;
  const fromLogits = lens.node.op === "cross_entropy";
  const example = board.choice("example", keptOf(scores)[0]);
  const logsOf = (row) => {
    const logits = range(classes).map((at) => elementOf(scores, [row, at]));
    const top = logits.reduce((a, b) => Math.max(a, b));
    const total = fromLogits ? top + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - top), 0)) : 0;
    return logits.map((logit) => logit - total);
  };
  const tell = () => {
    const [logs, label] = [logsOf(example()), elementOf(labels, [example()])];
    const likeliest = range(classes).sort((a, b) => logs[b] - logs[a]).slice(0, MOST_CLASSES);
    const bars = range(classes).filter((at) => at === label || likeliest.includes(at)).map((at) => {
      const [bar, chance] = [make("span", "bar"), Math.exp(logs[at])];
      bar.style.width = `${60 * chance}%`;
      const row = make("div", at === label ? "chance label" : "chance", make("span", "class", String(at)), bar, written(chance, 3), at === label && " ← the label");
      row.title = chance;
      return row;
    });
    const mean = range(count).reduce((sum, row) => sum - logsOf(row)[elementOf(labels, [row])] / count, 0);
    const slope = ((fromLogits ? Math.exp(logs[label]) : 0) - 1) * ((backward ? elementOf(g, []) : 0) / count);
    const formula = fromLogits ? "g × (p − 1)" : "−g";
    return [
      make("h2", "", `The probabilities for example ${example()}`),
      bars,
      equation(
        backward
          ? [number(`at the label, ${formula} / ${count}`, slope, "worked"), number("the engine's value", elementOf(sent, [example(), label]), "engine")]
          : [number("−log p of the label", -logs[label], "own"), number(`mean of all ${count}`, mean, "worked"), number("the engine's value", elementOf(lens.out, []), "engine")],
      ),
    ];
  };
  const options = {
    picked: () => [example(), elementOf(labels, [example()])],
    lit: () => range(classes).map((at) => [example(), at]),
    onPick: ([row]) => board.choose({ example: row }),
  };
  const maps = lens.maps("x", fromLogits ? "logits" : "log-probabilities", scores, sent, options);
  return [quiet("Each row is an example. Pick one."), equation(maps), board.live("part working", tell)];
}

const LENSES = { convolution, pooling, gate, reshaping, matrixProduct, classification };

/** Nothing, if the op has no lens or the numbers for it were not kept. */
function lensOn(node, board, backward) {
  if (!node.lens || (backward && !(node.grad && node.shares.every((share) => share.product)))) return null;
  return make("div", "lens", LENSES[node.lens.kind](new Lens(node, board, backward)));
}
