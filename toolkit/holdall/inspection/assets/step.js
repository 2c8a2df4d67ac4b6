// The chosen step: what happened before it, and every message of its request.

const rowsInView = new Map(); // The row of each piece that is drawn.
const listLengths = { cut: 0, messages: BATCH }; // How many rows each long list draws.

function showStep() {
  const step = currentStep();
  const isInChart = view.step >= view.firstInChart && view.step < view.firstInChart + view.stepsInChart;
  if (!isInChart) centreChart();
  byId("step").value = view.step;
  chart.setAttribute("aria-valuenow", view.step);
  drawChart();
  showLegend(step);
  byId("facts").textContent = factsOf(step);
  showContents(step);
}

function showLegend(step) {
  const entries = [make("li", "soft", `Step ${number(step.step)}`)];
  for (const [index, [kind, title]] of Object.entries(kinds).entries()) {
    if (view.conversation.usedKinds[index]) {
      entries.push(make("li", `dot ${kind}`, `${title} `, make("span", "soft", number(step.kinds[index]))));
    }
  }
  byId("legend").replaceChildren(...entries);
}

function factsOf(step) {
  const { output, cost } = step.usage;
  return joined(
    `${number(step.tokens)} tokens, ${step.source}`,
    step.window ? `${percent(step.tokens / step.window)} of the window` : "imported: the request is not on record",
    cacheNote(step),
    output && `${number(output)} out`,
    cost && dollars(cost),
    step.model,
    step.at,
  );
}

function showContents(step) {
  const { pieces, orders } = view.conversation;
  const form = (piece) => formAt(piece, step.step);
  const prompt = pieces.filter((piece) => !piece.record && form(piece) && texts[form(piece).text]);
  const cut = pieces.filter((piece) => form(piece)?.state === "cut" && !piece.isHandoff);
  const messages = orders[step.order].map((index) => pieces[index]).filter(form);
  cut.sort((one, other) => one.record - other.record);

  rowsInView.clear();
  byId("contents").replaceChildren(
    ...section("What happened", batched(step.marks, happening)),
    ...section("Prompt", prompt.map(keptRow)),
    ...section(`Out of view: ${number(cut.length)} cut`, longList("cut", cut)),
    ...section(`Messages: ${stateCounts(messages.map(form))}`, longList("messages", messages)),
    ...unassignedTokens(step),
    ...section("Reply", [textBox(texts[step.reply])]),
  );
}

function section(title, nodes) {
  return nodes.length ? [make("h3", "", title), ...nodes] : [];
}

function stateCounts(forms) {
  const groups = Map.groupBy(forms, (form) => form.state);
  return [...groups].map(([state, group]) => `${number(group.length)} ${state}`).join(", ");
}

/** An event of this step. It opens to the rows that it was about. */
function happening(mark) {
  if (!mark.pieces.length) return make("p", markClass(mark), markText(mark));
  const pieces = mark.pieces.map((index) => view.conversation.pieces[index]);
  const rows = () => batched(pieces, (piece) => pieceRow(piece, view.step, pieces.length === 1));
  return folded(make("summary", markClass(mark), markText(mark)), rows);
}

/** A row that stays open when the step changes. */
function keptRow(piece) {
  const row = pieceRow(piece, view.step, view.openPieces.has(piece));
  row.classList.add("piece");
  row.addEventListener("toggle", () => {
    if (row.open) view.openPieces.add(piece);
    else view.openPieces.delete(piece);
  });
  rowsInView.set(piece, row);
  return row;
}

/** The newest or the largest rows, with any that is open, and a button for more. */
function longList(name, pieces) {
  const bySize = name === "messages" && byId("by-size").checked;
  const size = (piece) => formAt(piece, view.step).tokens;
  const ranked = bySize ? pieces.toSorted((one, other) => size(other) - size(one)) : pieces.toReversed();
  const shown = ranked.filter((piece, rank) => rank < listLengths[name] || view.openPieces.has(piece));
  const rows = shown.map(keptRow);

  const hidden = pieces.length - shown.length;
  if (hidden) {
    const showMore = () => {
      const next = ranked[listLengths[name]];
      listLengths[name] += BATCH;
      showContents(currentStep());
      rowsInView.get(next).firstChild.focus();
    };
    rows.push(button(`Show ${number(hidden)} ${bySize ? "smaller" : "earlier"}`, showMore, "more"));
  }
  return bySize ? rows : rows.reverse();
}

/** Each row keeps one size, so the rows need not add up to a request that a provider counted. */
function unassignedTokens(step) {
  if (Math.abs(step.unassigned) <= step.tokens * 0.02) return [];
  const amount = number(Math.abs(step.unassigned));
  if (step.window) {
    const direction = step.unassigned > 0 ? "more" : "fewer";
    return [caption(`The sizes of rows are estimates. The request had ${amount} ${direction} tokens than their sum.`)];
  }
  if (step.unassigned > 0) {
    return [caption(`The request had ${amount} more tokens, such as instructions and tools that are not on record.`)];
  }
  return [caption(`The request had ${amount} fewer tokens, so the program that made it left some of this out.`)];
}

/** Runs `redraw`, and then puts the reader's row back where it was on the screen, with its scrolling and focus. */
function keepingPlace(redraw, { mayScroll }) {
  const focused = [...rowsInView].find(([, row]) => row.contains(document.activeElement))?.[0];
  const anchors = mayScroll ? placesOnScreen() : [];
  const scrolled = new Map();
  for (const piece of view.openPieces) {
    const boxes = rowsInView.get(piece)?.querySelectorAll("pre") ?? [];
    for (const box of boxes) scrolled.set(box.textContent, box.scrollTop);
  }

  redraw();

  for (const box of byId("contents").querySelectorAll(".piece pre")) box.scrollTop = scrolled.get(box.textContent) ?? 0;
  rowsInView.get(focused)?.firstChild.focus({ preventScroll: true });
  const anchor = anchors.find(({ piece }) => rowsInView.has(piece));
  if (anchor) scrollBy(0, rowsInView.get(anchor.piece).getBoundingClientRect().top - anchor.top);
}

/** The rows that the reader may be looking at, the open ones first. */
function placesOnScreen() {
  const isScrolledIn = byId("detail").getBoundingClientRect().top < 0;
  const places = [];
  for (const [piece, row] of rowsInView) {
    const { top, bottom } = row.getBoundingClientRect();
    if (bottom > 0 && top < innerHeight && (row.open || isScrolledIn)) places.push({ piece, top, isOpen: row.open });
  }
  return places.sort((one, other) => other.isOpen - one.isOpen || one.top - other.top);
}

/** Scrolls to the step's messages, or to one of them, unless that is well in view. */
function reveal(piece) {
  const target = rowsInView.get(piece) ?? byId("detail");
  const { top } = target.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.7) target.scrollIntoView();
  const match = piece && target.querySelector("mark");
  if (match) {
    const box = match.closest("pre");
    box.scrollTop += match.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
    match.scrollIntoView({ block: "nearest" });
  }
}
