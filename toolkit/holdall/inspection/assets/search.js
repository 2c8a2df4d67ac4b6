// The panel under the tiles: what a search found, or all the messages that a tile counts.

const SNIPPET_CHARACTERS = 60;
const MOST_RANGES = 6;

function showFound(title, rows) {
  byId("found-title").textContent = title;
  byId("found-rows").replaceChildren(...rows);
  byId("found").hidden = false;
}

function closeFound() {
  byId("found").hidden = true;
  byId("search").value = "";
  view.query = null;
}

/** Every message that was ever in this state, as it was then. */
function listState(state, title) {
  const firstForm = (piece) => piece.forms.find((form) => form.state === state);
  const pieces = view.conversation.pieces.filter((piece) => firstForm(piece) && !piece.isHandoff);
  closeFound();
  showFound(
    `${counted(pieces.length, "message")} ${title}`,
    batched(pieces, (piece) => pieceRow(piece, firstForm(piece).step)),
  );
}

function search() {
  const words = byId("search").value.trim();
  if (!words) {
    byId("found").hidden = true;
    view.query = null;
    return;
  }
  view.query = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const { pieces, steps } = view.conversation;
  const hits = pieces.map(hitIn).filter(Boolean);
  const rows = batched(hits, hitRow);

  // No request has held the last reply, so it is no piece.
  const lastReply = texts[steps.at(-1).reply];
  const isInLastReply = view.query.test(lastReply);
  if (isInLastReply) {
    const title = make("p", "", stepLink("The last reply", steps.length));
    rows.push(make("div", "hit", title, snippet(lastReply)));
  }

  const count = hits.length + Number(isInLastReply);
  const ranges = merged(hits.flatMap((hit) => hit.ranges));
  let seen = ranges.length ? `In view at ${rangesText(ranges)}.` : "Never in a request.";
  if (!view.conversation.totals.window) seen = "What the model saw of an import is not on record.";
  showFound(count ? `Found in ${counted(count, "message")}. ${seen}` : "Not found in this conversation.", rows);
}

/** Where a piece has the query, and the ranges of steps in which the model could see it there. */
function hitIn(piece) {
  const lastStep = view.conversation.steps.length;
  const ranges = [];
  let text = null;
  for (const [index, form] of piece.forms.entries()) {
    if (view.query.test(texts[form.text])) {
      const next = piece.forms[index + 1];
      ranges.push({ first: form.step, last: next ? next.step - 1 : lastStep });
      text ??= texts[form.text];
    }
  }
  const stored = [texts[piece.original], texts[piece.file?.text] ?? ""];
  text ??= stored.find((one) => view.query.test(one));
  return text && { piece, text, ranges: merged(ranges) };
}

/** The same steps, as few ranges in order. */
function merged(ranges) {
  const result = [];
  for (const { first, last } of ranges.toSorted((one, other) => one.first - other.first)) {
    if (last < first) continue; // The form was replaced before any request held it.
    const previous = result.at(-1);
    if (previous && first <= previous.last + 1) previous.last = Math.max(previous.last, last);
    else result.push({ first, last });
  }
  return result;
}

function rangesText(ranges) {
  const inWords = ({ first, last }) => (first === last ? number(first) : `${number(first)}–${number(last)}`);
  const words = ranges.map(inWords);
  const isOneStep = ranges.length === 1 && ranges[0].first === ranges[0].last;
  const more = words.length > MOST_RANGES ? " and later ones" : "";
  return `${isOneStep ? "step" : "steps"} ${words.slice(0, MOST_RANGES).join(", ")}${more}`;
}

function hitRow({ piece, text, ranges }) {
  const first = piece.forms[0];
  const name = piece.record ? `#${piece.record} ${piece.who}` : piece.who;
  let seen = ranges.length ? `in view at ${rangesText(ranges)}` : "stored, but never in view here";
  if (!view.conversation.totals.window) seen = `came before step ${number(first.step)}`;
  const title = stepLink(name, ranges[0]?.first ?? first.step, piece);
  return make("div", "hit", make("p", `dot ${first.kind}`, title, make("span", "soft", ` · ${seen}`)), snippet(text));
}

function snippet(text) {
  const match = view.query.exec(text);
  const start = Math.max(match.index - SNIPPET_CHARACTERS, 0);
  const end = match.index + match[0].length + SNIPPET_CHARACTERS;
  return make("bdi", "snippet", start && "…", ...highlighted(text.slice(start, end)), end < text.length && "…");
}
