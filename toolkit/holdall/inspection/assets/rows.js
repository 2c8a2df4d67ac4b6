// One row for a message or a part of the prompt, and what it shows when it is opened.

const GLIMPSE_CHARACTERS = 200;
const MOST_HIGHLIGHTS = 200;
const SHOWN_AS = {
  tidied: "The model saw it without noise:",
  repeated: "The model saw only this reference:",
  previewed: "The model saw only this preview:",
  cleared: "The model saw only this pointer:",
};

/** The row of a piece as it was at `step`. */
function pieceRow(piece, step, isOpen = false) {
  const form = formAt(piece, step);
  const summary = make(
    "summary",
    "row",
    make("small", "", piece.record && `#${piece.record}`),
    make("span", `who dot ${form.kind}`, piece.who),
    make("bdi", "soft", glimpseOf(piece, form)),
    badgeOf(piece, form),
    make("span", "tokens", form.tokens && number(form.tokens)),
  );
  summary.title = form.why;
  const content = () => (piece.record ? messageDetails(piece, form) : promptDetails(piece, form));
  return folded(summary, content, isOpen);
}

function glimpseOf(piece, form) {
  if (piece.about.length > "{}".length) return piece.about;
  if (!piece.record && piece.who === "tools") {
    const names = texts[form.text].matchAll(/^\{"name": "([^"]*)"/gm); // Each line is one definition.
    return Array.from(names, (match) => match[1]).join(", ");
  }
  return texts[piece.record ? piece.original : form.text].slice(0, GLIMPSE_CHARACTERS);
}

function badgeOf(piece, form) {
  if (!piece.record && form.why) return make("span", "state changed", `changed at ${number(form.step)}`);
  if (form.state === "whole") return make("span", "state whole", "whole");
  return make("span", `state ${form.state}`, `${form.state} at ${number(form.step)}`);
}

const caption = (...parts) => make("p", "soft caption", ...parts);

/** A text in a box that scrolls, with what is being searched for marked. */
function textBox(text) {
  const node = make("pre", "", ...highlighted(text || "(empty)"));
  node.tabIndex = 0;
  return node;
}

function highlighted(text) {
  if (!view.query) return [text];
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(new RegExp(view.query, "gi"))) {
    parts.push(text.slice(end, match.index), make("mark", "", match[0]));
    end = match.index + match[0].length;
    if (parts.length > 2 * MOST_HIGHLIGHTS) break;
  }
  return [...parts, text.slice(end)];
}

function messageDetails(piece, form) {
  const since = stepLink(`step ${number(form.step)}`, form.step, piece);
  const state = form.state[0].toUpperCase() + form.state.slice(1);
  const opening = form.state === "whole" ? "In view since " : `${state} at `;
  const nodes = [caption(opening, since, form.why && `: ${form.why}`, ".")];
  if (form.state in SHOWN_AS) nodes.push(caption(SHOWN_AS[form.state]));
  if (form.state !== "cut") nodes.push(textBox(texts[form.text]));

  if (piece.file) {
    nodes.push(...offloadedText(piece.file));
  } else {
    if (form.state !== "whole") nodes.push(caption("The whole message:"), textBox(texts[piece.original]));
    nodes.push(caption("In the workspace at ", make("bdi", "", piece.place)));
  }
  return [...nodes, ...(piece.media ?? []).flatMap(attachment)];
}

function placeOf(file) {
  if (file.link) return link(make("bdi", "", file.place), file.link);
  return make("bdi", "", `${file.place} in the workspace`);
}

function offloadedText(file) {
  if (file.size === null) return [caption("The whole text is no longer stored. It was at ", placeOf(file))];
  if (!file.held) return [caption(`The whole text has ${number(file.size)} bytes, and is at `, placeOf(file))];
  const box = textBox(texts[file.text]);
  if (file.held === file.size) return [caption("The whole text:"), box, caption("Stored at ", placeOf(file))];
  const share = `The first ${number(file.held)} of its ${number(file.size)} bytes:`;
  return [caption(share), box, caption("All of it is at ", placeOf(file))];
}

function attachment(media) {
  if (media.isElsewhere) return [caption(`${media.mime}, not stored: `, make("bdi", "", media.place))];
  if (media.size === null) return [caption(`${media.mime}, no longer stored. It was at `, placeOf(media))];
  const place = caption(`${media.mime}, ${number(media.size)} bytes, at `, placeOf(media));
  if (media.image === undefined) return [place];
  const image = make("img", "");
  image.src = texts[media.image];
  image.alt = "The message's image";
  return [image, place];
}

function promptDetails(piece, form) {
  const since = stepLink(`step ${number(form.step)}`, form.step, piece);
  const nodes = [caption("In view, with this text, since ", since, form.why && `: ${form.why}`, ".")];
  if (form.why) {
    const earlier = formAt(piece, form.step - 1);
    nodes.push(difference(earlier ? texts[earlier.text] : "", texts[form.text]), caption("All of it:"));
  }
  return [...nodes, textBox(texts[form.text])];
}

/** The lines that went and the lines that came. */
function difference(before, after) {
  const oldLines = new Set(before.split("\n"));
  const newLines = new Set(after.split("\n"));
  const removed = [...oldLines].filter((line) => line && !newLines.has(line));
  const added = [...newLines].filter((line) => line && !oldLines.has(line));
  const node = make("pre", "difference");
  for (const line of removed) node.append(make("del", "", `− ${line}\n`));
  for (const line of added) node.append(make("ins", "", `+ ${line}\n`));
  if (!node.firstChild) node.append("Only the order of its lines changed.");
  return node;
}

/** What a mark says, with its effect on the size of the request. */
function markText(mark) {
  if (mark.kind === "subagent") {
    const task = link(make("bdi", "", mark.text || mark.name), addressOf("", mark.name));
    return make("span", "", task, make("small", "", ` (subagent: ${mark.figures})`));
  }
  const failure = mark.kind === "search" ? "Found nothing: " : "Failed: ";
  const node = make("span", "", !mark.ok && make("b", "", failure), make("bdi", "", mark.text));
  if (mark.saved !== null) {
    const effect = mark.saved < 0 ? `${number(-mark.saved)} more` : `${number(mark.saved)} saved`;
    node.append(make("small", "saving", `${number(mark.before)} → ${number(mark.after)} tokens, ${effect}`));
  }
  return node;
}

const markClass = (mark) => `event dot ${mark.ok ? `mark-${mark.kind}` : "failed"}`;
