
"use strict";
// Stored text reaches the page only as text nodes: the policy forbids every way to parse it as HTML.
const byId = (id) => document.getElementById(id);
const { kinds, conversations, texts } = JSON.parse(byId("data").textContent);
const named = new Map(conversations.map((one, index) => [one.name, index]));
const chart = byId("chart");
const LANES = ["offload", "clear", "handoff", "revision", "restore", "search", "recall", "subagent"];
const BATCH = 200, FEWEST = 20, LEFT = 58;
let talk, current, first, span; // the conversation, the chosen step, and the steps that the chart shows

const number = (n) => Math.round(n).toLocaleString("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const large = (n) => (n < 1e7 ? number(n) : short(n));
const percent = (share) => `${Math.round(share * 100)}%`;
const dollars = (cost) => `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
const clamp = (n, low, high) => Math.max(low, Math.min(n, high));
const most = (list, size) => list.reduce((top, one) => Math.max(top, size(one) ?? 0), 0);
const sentence = (...parts) => parts.filter(Boolean).join(" · ");

function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter((child) => child));
  return node;
}

function draw(tag, attributes, text = "") {
  const node = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
}

const address = (step, name = talk.name) => `#${named.get(name)}/${step}`;
const link = (text, href) => Object.assign(make("a", "", text), { href });

/** A long list, a batch at a time, from its end if `newest`. */
function batched(list, render, newest = false) {
  const cut = newest ? Math.max(list.length - BATCH, 0) : BATCH;
  const [shown, rest] = newest ? [list.slice(cut), list.slice(0, cut)] : [list.slice(0, cut), list.slice(cut)];
  const nodes = shown.map(render), more = make("button", "more", `${number(rest.length)} ${newest ? "earlier" : "more"}`);
  more.onclick = () => {
    const added = batched(rest, render, newest);
    more.replaceWith(...added);
    added.at(newest ? -1 : 0).querySelector("summary, a")?.focus();
  };
  return !rest.length ? nodes : newest ? [more, ...nodes] : [...nodes, more];
}

/** Something that opens, and is built only then. */
function folded(summary, content) {
  const node = make("details", "", summary);
  node.addEventListener("toggle", () => node.append(...content()), { once: true });
  return node;
}

function drawChart() {
  const { steps, totals } = talk, width = chart.clientWidth - LEFT;
  const shown = steps.slice(first - 1, first - 1 + span), count = Math.min(shown.length, Math.floor(width / 2));
  // With more steps than bars, a bar is the largest of its steps and has the marks of them all.
  const bars = Array.from({ length: count }, (_, i) => {
    const group = shown.slice(Math.ceil((i * span) / count), Math.ceil(((i + 1) * span) / count));
    return { ...group.reduce((a, b) => (b.tokens > a.tokens ? b : a)), group, marks: group.flatMap((step) => step.marks) };
  });
  const pitch = width / count, gap = pitch > 5 ? Math.min(pitch * 0.2, 8) : 0, x = (i) => LEFT + i * pitch;
  const box = (i, low, high, w = pitch - gap) => `M${x(i) + (pitch - w) / 2} ${low}V${high}h${w}V${low}z`;
  const boxes = (name, path) => draw("path", { class: name, d: bars.map(path).join("") });
  const outline = (y) => bars.map((bar, i) => `${i ? "V" : `M${LEFT} `}${y(bar)}H${x(i + 1)}`).join("");
  const label = (name, y, text, left = LEFT + 6) => draw("text", { class: `label ${name}`, x: left, y }, text);
  const side = (y, text) => draw("text", { class: "end", x: LEFT - 8, y: y + 4 }, text);
  const rule = (y) => draw("path", { class: "grid", d: `M${LEFT} ${y + 0.5}h${width}` });
  let bottom = -14;

  function panel(title, height, top, lines) {
    draw("text", { class: "title", y: bottom + 27 }, title);
    const base = (bottom += 40 + height), y = (value) => base - (Math.min(value, top) / top) * height;
    const power = 10 ** Math.floor(Math.log10(top / lines)), tick = power * [1, 2, 5, 10].find((n) => n * power >= top / lines);
    for (let value = 0; value <= top; value += Math.ceil(tick)) rule(Math.round(y(value))), side(y(value), short(value));
    return y;
  }
  function limit(y, top, right) {
    if (!totals.window) return;
    const size = bars.findLast((bar) => bar.window)?.window ?? totals.window, text = `window ${number(size)}`;
    if (size <= top) draw("path", { class: "limit", d: outline((bar) => y(bar.window ?? size)) });
    label(right ? "end" : "", y(size) - 5, size <= top ? text : `↑ ${text}`, right ? LEFT + width - 6 : undefined);
  }

  chart.replaceChildren();
  if (totals.largest_without > totals.largest * 1.05) {
    const top = most(bars, (bar) => Math.max(bar.without, bar.tokens)) * 1.05 + 1;
    const y = panel("Without Holdall: every message, whole", 104, top, 3), edge = outline((bar) => y(bar.without));
    draw("path", { class: "without", d: `${edge}V${bottom}H${LEFT}z` });
    draw("path", { class: "edge", d: edge });
    if (totals.window <= top) limit(y, top, true);
  }
  const peak = most(bars, (bar) => bar.tokens), room = most(bars, (bar) => bar.window);
  const top = (room > peak * 4 ? peak * 1.2 : Math.max(room, peak)) * 1.08 + 1;
  const y = panel(totals.window ? "With Holdall: what the model saw" : "Tokens before each reply", 216, top, 5);
  Object.keys(kinds).forEach((kind, k) => boxes(kind, (bar, i) => {
    const below = bar.kinds.slice(0, k).reduce((a, b) => a + b, 0);
    return bar.kinds[k] ? box(i, y(below), y(below + bar.kinds[k])) : "";
  }));
  limit(y, top, true);
  const every = [1, 2, 5].flatMap((n) => [1, 10, 100, 1e3, 1e4, 1e5].map((p) => n * p)).sort((a, b) => a - b).find((n) => (n * width) / span > 56);
  side((bottom += 12), "step");
  for (let step = Math.ceil(first / every) * every; step < first + span; step += every) {
    const at = LEFT + ((step - first + 0.5) * width) / span;
    if (at < LEFT + width - 3 * number(step).length) draw("text", { class: "middle", x: at, y: bottom + 4 }, number(step));
  }
  bottom += 10;
  for (const kind of talk.lanes) {
    rule(bottom + 8), side(bottom + 8, kind);
    for (const ok of [true, false]) {
      const marked = (bar) => bar.marks.some((mark) => mark.kind === kind && mark.ok === ok), tall = ok ? 4 : 7;
      boxes(ok ? kind : "failed", (bar, i) => (marked(bar) ? box(i, bottom + 8 + tall, bottom + 9 - tall, clamp(pitch - gap, 2, 18)) : ""));
    }
    bottom += 17;
  }
  const mean = (bar, value) => bar.group.reduce((sum, step) => sum + (value(step.usage) ?? 0), 0) / bar.group.length;
  const strips = {
    cache: totals.cache_share !== null && ((bar) => mean(bar, (u) => u.cached) / (mean(bar, (u) => u.input) || 1)),
    cost: totals.cost && ((bar) => mean(bar, (u) => u.cost)),
  };
  for (const [name, value] of Object.entries(strips).filter(([, value]) => value)) {
    const full = name === "cache" ? 1 : most(bars, value) || 1;
    rule((bottom += 48)), side(bottom - 10, name), side(bottom - 32, name === "cache" ? "100%" : dollars(full));
    boxes(name, (bar, i) => box(i, bottom, bottom - (34 * value(bar)) / full));
  }
  draw("rect", { class: "cursor", x: x(Math.floor(((current - first) * count) / span)), y: 22, width: pitch, height: bottom - 20 });
  chart.setAttribute("height", bottom + 4);
}

function row(record, who, kind, glimpse, state, tokens) {
  return make("summary", "row", make("small", "", record && `#${record}`), make("span", `dot ${kind}`, who),
    make("bdi", "soft", glimpse.slice(0, 200)), state, make("span", "", tokens ? number(tokens) : ""));
}

const formAt = (forms) => forms.findLast(([from]) => from <= current);
const words = (index) => Object.assign(make("pre", "", texts[index] || "(empty)"), { tabIndex: 0 });

function pieceAt({ record, who, place, about, forms }, step) {
  const [since, state, why, kind, tokens, text] = formAt(forms), original = forms[0][5];
  const badge = make("span", `state ${state}`, state === "whole" ? state : `${state} at ${number(since)}`);
  const summary = row(record, who, kind, about.length > 2 ? about : texts[original], badge, tokens * step.scale);
  summary.title = why;
  return folded(summary, () => [
    make("p", "soft", state === "whole" ? "In view since " : `${state[0].toUpperCase()}${state.slice(1)} at `,
      link(`step ${number(since)}`, address(since)), why && `: ${why}`, ". Stored at ", make("bdi", "", place)),
    ...(state === "cut" ? [] : [words(text)]),
    ...(text === original ? [] : [make("p", "soft", `As it came at step ${number(forms[0][0])}:`), words(original)]),
  ]);
}

function event(mark, step) {
  const text = mark.kind === "subagent" ? link(mark.text || mark.name, address("", mark.name)) : mark.text;
  return make("p", `event dot ${mark.ok ? mark.kind : "failed"}`, step && link(`Step ${number(step)}`, address(step)),
    make("span", "", !mark.ok && make("b", "", mark.kind === "search" ? "Found nothing: " : "Failed: "), make("bdi", "", text),
      mark.more && make("small", "", ` (subagent: ${mark.more})`)));
}

function showStep(wanted) {
  const { steps, pieces, lists } = talk, step = steps[(current = clamp(Math.round(wanted) || 1, 1, steps.length)) - 1];
  if (current < first || current >= first + span) first = clamp(current - (span >> 1), 1, steps.length - span + 1);
  byId("step").value = current;
  chart.setAttribute("aria-valuenow", current);
  drawChart();
  byId("legend").replaceChildren(make("li", "soft", `Step ${number(current)}`), ...Object.entries(kinds).map(([kind, title], k) =>
    talk.used[k] ? make("li", `dot ${kind}`, `${title} `, make("span", "soft", number(step.kinds[k]))) : ""));
  const { input, cached, output, cost } = step.usage;
  byId("facts").textContent = sentence(
    `${number(step.tokens)} tokens, ${step.source}`,
    step.window ? `${percent(step.tokens / step.window)} of the window` : "imported: the request itself is not on record",
    input && `${percent(cached / input)} cached`, output && `${number(output)} out`, cost && dollars(cost), step.model, step.at);
  const [prompt, messages] = step.lists.map((list) => lists[list].map((n) => pieces[n]).filter((piece) => formAt(piece.forms)));
  const cut = pieces.filter((piece) => formAt(piece.forms)?.[1] === "cut"), render = (piece) => pieceAt(piece, step);
  const part = (title, nodes) => (nodes.length ? [make("h3", "", title), ...nodes] : []);
  byId("contents").replaceChildren(
    ...part("What happened", batched(step.marks, (mark) => event(mark))),
    ...part("Prompt", prompt.map(render)),
    ...part("Out of view", cut.length ? [folded(make("summary", "group", `${number(cut.length)} cut`), () => batched(cut, render, true))] : []),
    ...part("Messages", batched(messages, render, true)),
    ...part("Reply", [words(step.reply)]));
}

function showConversation(chosen) {
  const { totals: t, steps, name } = (talk = chosen), { restore, search } = t.lookups;
  const children = talk.subagents.map((child) => conversations[named.get(child)]);
  talk.tasks ??= children.map(({ name, task, startedAt, totals }) => {
    const more = sentence(`${number(totals.steps)} steps`, `${short(totals.sent)} tokens`, totals.cost && dollars(totals.cost));
    const mark = { kind: "subagent", text: task, name, more, ok: true };
    steps[startedAt - 1]?.marks.push(mark);
    return [mark, startedAt];
  });
  const marks = steps.flatMap((step) => step.marks.map((mark) => [mark, step.step]));
  const of = (...wanted) => marks.filter(([mark]) => wanted.includes(mark.kind));
  talk.lanes = LANES.filter((kind) => of(kind).length);
  talk.used = Object.keys(kinds).map((_, k) => steps.some((step) => step.kinds[k]));
  [first, span] = [1, steps.length];
  document.title = `${name} · Holdall`;
  byId("name").textContent = name;
  byId("conversation").selectedIndex = named.get(name);
  byId("count").textContent = `of ${number(steps.length)}`;
  chart.setAttribute("aria-valuemax", (byId("step").max = steps.length));
  byId("about").textContent = !steps.length ? "No model has replied yet." : sentence(`${number(t.steps)} steps`, t.models.join(", "),
    t.window && `window of ${number(t.window)} tokens`,
    t.reported === t.steps ? "sizes as the provider reported them" : t.reported ? "sizes partly estimated" : "estimated sizes, leaning high");
  const saves = t.largest_without > t.largest * 1.05, tried = restore.made + search.made;
  const tile = (title, value, note) => make("div", "card", make("dt", "", title), make("dd", "", make("b", "", value), make("small", "", note)));
  byId("tiles").replaceChildren(...[
    tile("Largest request", number(t.largest), saves ? `${large(t.largest_without)} without Holdall` : "tokens"),
    tile("Tokens sent in all", large(t.sent), saves && `${large(t.sent_without)} without Holdall`),
    t.window && tile("Over the window", number(steps.filter((s) => s.window && s.tokens > s.window).length),
      `${number(steps.filter((s) => s.window && s.without > s.window).length)} of ${number(t.steps)} without Holdall`),
    t.window && tile("Offloaded, cleared, cut", [t.offloaded, t.cleared, t.cut].map(short).join(" · "), "all kept in files"),
    tried && tile("Restores and searches", number(tried), `${number(restore.found + search.found)} succeeded`),
    t.cache_share !== null && tile(t.cost === null ? "Read from cache" : "Cost", t.cost === null ? percent(t.cache_share) : dollars(t.cost),
      t.cost !== null && `${percent(t.cache_share)} read from cache`),
  ].filter(Boolean));
  const cards = { "Offloads, clears and handoffs": of("offload", "clear", "handoff", "revision"), "Restores and searches": of("restore", "search", "recall"), Subagents: talk.tasks };
  byId("aside").replaceChildren(...Object.entries(cards).filter(([, list]) => list.length).map(([title, list]) =>
    make("section", "card", make("h2", "", title), make("div", "", ...batched(list, ([mark, step]) => event(mark, step))))));
  for (const id of ["tiles", "overview", "detail"]) byId(id).hidden = !steps.length;
}

function follow() {
  const [index, step] = location.hash.slice(1).split("/").map(Number), chosen = conversations[index] ?? conversations[0];
  if (chosen !== talk) showConversation(chosen);
  if (talk.steps.length) showStep(step || talk.steps.length);
}

let saving;
function go(step) {
  if (!talk.steps.length) return;
  showStep(step);
  clearTimeout(saving); // browsers limit how often the address may change
  saving = setTimeout(() => history.replaceState(null, "", address(current)), 200);
}

function zoom(factor) {
  span = clamp(Math.round(span * factor), Math.min(FEWEST, talk.steps.length), talk.steps.length);
  first = Infinity;
  go(current);
}

const keys = {
  ArrowLeft: () => go(current - 1), ArrowRight: () => go(current + 1),
  p: () => go(talk.steps.findLast((s) => s.step < current && s.marks.length)?.step ?? current),
  n: () => go(talk.steps.find((s) => s.step > current && s.marks.length)?.step ?? current),
  "+": () => zoom(1 / 3), "=": () => zoom(1 / 3), "-": () => zoom(3),
};
const chartKeys = { Home: () => go(1), End: () => go(Infinity), PageUp: () => go(current + 10), PageDown: () => go(current - 10) };
document.onkeydown = (e) => {
  const act = keys[e.key] ?? (e.target === chart && chartKeys[e.key]);
  if (act && !(e.ctrlKey || e.metaKey || e.altKey || e.target.matches("input, select"))) e.preventDefault(), act();
};
chart.onpointerdown = chart.onpointermove = (e) => {
  if (e.buttons !== 1) return;
  const share = (e.clientX - chart.getBoundingClientRect().left - LEFT) / (chart.clientWidth - LEFT);
  const step = first + clamp(Math.floor(share * span), 0, span - 1);
  chart.setPointerCapture(e.pointerId);
  if (step !== current) go(step);
};
for (const [id, key] of Object.entries({ previous: "ArrowLeft", next: "ArrowRight", in: "+", out: "-" })) byId(id).onclick = keys[key];
byId("step").onchange = (e) => go(e.target.valueAsNumber);
byId("conversation").onchange = (e) => (location.hash = e.target.selectedIndex);
byId("conversation").hidden = conversations.length < 2;
for (const { name } of conversations) byId("conversation").append(make("option", "", name));
addEventListener("hashchange", follow);
addEventListener("resize", () => talk.steps.length && drawChart());
follow();
