// Stored text reaches the page only as text nodes: the policy forbids every way to parse it as HTML.
const byId = (id) => document.getElementById(id);
const { kinds, conversations, texts } = JSON.parse(byId("data").textContent);
const named = new Map(conversations.map((one, index) => [one.name, index]));
const chart = byId("chart");
const LANES = ["offload", "clear", "handoff", "revision", "restore", "search", "recall", "subagent"];
const BATCH = 200,
  FEWEST = 20,
  LEFT = 58;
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

const address = (step, name = talk.name) => `#${named.get(name)}/${step}`;
const link = (text, href) => Object.assign(make("a", "", text), { href });

/** A long list, a batch at a time, from its end if `newest`. */
function batched(list, render, newest = false) {
  const cut = newest ? Math.max(list.length - BATCH, 0) : BATCH;
  const [shown, rest] = newest ? [list.slice(cut), list.slice(0, cut)] : [list.slice(0, cut), list.slice(cut)];
  const nodes = shown.map(render),
    more = make("button", "more", `${number(rest.length)} ${newest ? "earlier" : "more"}`);
  more.onclick = () => {
    const added = batched(rest, render, newest);
    more.replaceWith(...added);
    added
      .at(newest ? -1 : 0)
      .querySelector("summary, a")
      ?.focus();
  };
  return !rest.length ? nodes : newest ? [more, ...nodes] : [...nodes, more];
}

/** Something that opens, and is built only then. */
function folded(summary, content) {
  const node = make("details", "", summary);
  node.addEventListener("toggle", () => node.append(...content()), { once: true });
  return node;
}

function row(record, who, kind, glimpse, state, tokens) {
  return make(
    "summary",
    "row",
    make("small", "", record && `#${record}`),
    make("span", `dot ${kind}`, who),
    make("bdi", "soft", glimpse.slice(0, 200)),
    state,
    make("span", "", tokens ? number(tokens) : ""),
  );
}

const formAt = (forms) => forms.findLast(([from]) => from <= current);
const words = (index) => Object.assign(make("pre", "", texts[index] || "(empty)"), { tabIndex: 0 });

function pieceAt({ record, who, place, about, forms }, step) {
  const [since, state, why, kind, tokens, text] = formAt(forms),
    original = forms[0][5];
  const badge = make("span", `state ${state}`, state === "whole" ? state : `${state} at ${number(since)}`);
  const summary = row(record, who, kind, about.length > 2 ? about : texts[original], badge, tokens * step.scale);
  summary.title = why;
  return folded(summary, () => [
    make(
      "p",
      "soft",
      state === "whole" ? "In view since " : `${state[0].toUpperCase()}${state.slice(1)} at `,
      link(`step ${number(since)}`, address(since)),
      why && `: ${why}`,
      ". Stored at ",
      make("bdi", "", place),
    ),
    ...(state === "cut" ? [] : [words(text)]),
    ...(text === original ? [] : [make("p", "soft", `As it came at step ${number(forms[0][0])}:`), words(original)]),
  ]);
}

function event(mark, step) {
  const text = mark.kind === "subagent" ? link(mark.text || mark.name, address("", mark.name)) : mark.text;
  return make(
    "p",
    `event dot ${mark.ok ? mark.kind : "failed"}`,
    step && link(`Step ${number(step)}`, address(step)),
    make(
      "span",
      "",
      !mark.ok && make("b", "", mark.kind === "search" ? "Found nothing: " : "Failed: "),
      make("bdi", "", text),
      mark.more && make("small", "", ` (subagent: ${mark.more})`),
    ),
  );
}

function showStep(wanted) {
  const { steps, pieces, lists } = talk,
    step = steps[(current = clamp(Math.round(wanted) || 1, 1, steps.length)) - 1];
  if (current < first || current >= first + span) first = clamp(current - (span >> 1), 1, steps.length - span + 1);
  byId("step").value = current;
  chart.setAttribute("aria-valuenow", current);
  drawChart();
  byId("legend").replaceChildren(
    make("li", "soft", `Step ${number(current)}`),
    ...Object.entries(kinds).map(([kind, title], k) =>
      talk.used[k] ? make("li", `dot ${kind}`, `${title} `, make("span", "soft", number(step.kinds[k]))) : "",
    ),
  );
  const { input, cached, output, cost } = step.usage;
  byId("facts").textContent = sentence(
    `${number(step.tokens)} tokens, ${step.source}`,
    step.window
      ? `${percent(step.tokens / step.window)} of the window`
      : "imported: the request itself is not on record",
    input && `${percent(cached / input)} cached`,
    output && `${number(output)} out`,
    cost && dollars(cost),
    step.model,
    step.at,
  );
  const [prompt, messages] = step.lists.map((list) =>
    lists[list].map((n) => pieces[n]).filter((piece) => formAt(piece.forms)),
  );
  const cut = pieces.filter((piece) => formAt(piece.forms)?.[1] === "cut"),
    render = (piece) => pieceAt(piece, step);
  const part = (title, nodes) => (nodes.length ? [make("h3", "", title), ...nodes] : []);
  byId("contents").replaceChildren(
    ...part(
      "What happened",
      batched(step.marks, (mark) => event(mark)),
    ),
    ...part("Prompt", prompt.map(render)),
    ...part(
      "Out of view",
      cut.length
        ? [folded(make("summary", "group", `${number(cut.length)} cut`), () => batched(cut, render, true))]
        : [],
    ),
    ...part("Messages", batched(messages, render, true)),
    ...part("Reply", [words(step.reply)]),
  );
}

function showConversation(chosen) {
  const { totals: t, steps, name } = (talk = chosen),
    { restore, search } = t.lookups;
  const children = talk.subagents.map((child) => conversations[named.get(child)]);
  talk.tasks ??= children.map(({ name, task, startedAt, totals }) => {
    const more = sentence(
      `${number(totals.steps)} steps`,
      `${short(totals.sent)} tokens`,
      totals.cost && dollars(totals.cost),
    );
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
  byId("about").textContent = !steps.length
    ? `No model has replied ${children.length ? "in this conversation itself" : "yet"}.`
    : sentence(
        `${number(t.steps)} steps`,
        t.models.join(", "),
        t.window && `window of ${number(t.window)} tokens`,
        t.reported === t.steps
          ? "sizes as the provider reported them"
          : t.reported
            ? "sizes partly estimated"
            : "estimated sizes, leaning high",
      );
  const saves = t.largest_without > t.largest * 1.05,
    tried = restore.made + search.made;
  const tile = (title, value, note) =>
    make("div", "card", make("dt", "", title), make("dd", "", make("b", "", value), make("small", "", note)));
  byId("tiles").replaceChildren(
    ...[
      tile("Largest request", number(t.largest), saves ? `${large(t.largest_without)} without Holdall` : "tokens"),
      tile("Tokens sent in all", large(t.sent), saves && `${large(t.sent_without)} without Holdall`),
      t.window &&
        tile(
          "Over the window",
          number(steps.filter((s) => s.window && s.tokens > s.window).length),
          `${number(steps.filter((s) => s.window && s.without > s.window).length)} of ${number(t.steps)} without Holdall`,
        ),
      t.window &&
        tile("Offloaded, cleared, cut", [t.offloaded, t.cleared, t.cut].map(short).join(" · "), "all kept in files"),
      tried && tile("Restores and searches", number(tried), `${number(restore.found + search.found)} succeeded`),
      t.cache_share !== null &&
        tile(
          t.cost === null ? "Read from cache" : "Cost",
          t.cost === null ? percent(t.cache_share) : dollars(t.cost),
          t.cost !== null && `${percent(t.cache_share)} read from cache`,
        ),
    ].filter(Boolean),
  );
  const cards = {
    "Offloads, clears and handoffs": of("offload", "clear", "handoff", "revision"),
    "Restores and searches": of("restore", "search", "recall"),
    Subagents: talk.tasks,
  };
  byId("aside").replaceChildren(
    ...Object.entries(cards)
      .filter(([, list]) => list.length)
      .map(([title, list]) =>
        make(
          "section",
          "card",
          make("h2", "", title),
          make("div", "", ...batched(list, ([mark, step]) => event(mark, step))),
        ),
      ),
  );
  for (const id of ["tiles", "overview", "detail"]) byId(id).hidden = !steps.length;
}

function follow() {
  const [index, step] = location.hash.slice(1).split("/").map(Number),
    chosen = conversations[index] ?? conversations[0];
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
  ArrowLeft: () => go(current - 1),
  ArrowRight: () => go(current + 1),
  p: () => go(talk.steps.findLast((s) => s.step < current && s.marks.length)?.step ?? current),
  n: () => go(talk.steps.find((s) => s.step > current && s.marks.length)?.step ?? current),
  "+": () => zoom(1 / 3),
  "=": () => zoom(1 / 3),
  "-": () => zoom(3),
};
const chartKeys = {
  Home: () => go(1),
  End: () => go(Infinity),
  PageUp: () => go(current + 10),
  PageDown: () => go(current - 10),
};
document.onkeydown = (e) => {
  const act = keys[e.key] ?? (e.target === chart && chartKeys[e.key]);
  if (act && !(e.ctrlKey || e.metaKey || e.altKey || e.target.matches("input, select"))) {
    e.preventDefault();
    act();
  }
};
chart.onpointerdown = chart.onpointermove = (e) => {
  if (e.buttons !== 1) return;
  const share = (e.clientX - chart.getBoundingClientRect().left - LEFT) / (chart.clientWidth - LEFT);
  const step = first + clamp(Math.floor(share * span), 0, span - 1);
  chart.setPointerCapture(e.pointerId);
  if (step !== current) go(step);
};
for (const [id, key] of Object.entries({ previous: "ArrowLeft", next: "ArrowRight", in: "+", out: "-" }))
  byId(id).onclick = keys[key];
byId("step").onchange = (e) => go(e.target.valueAsNumber);
byId("conversation").onchange = (e) => (location.hash = e.target.selectedIndex);
byId("conversation").hidden = conversations.length < 2;
for (const { name } of conversations) byId("conversation").append(make("option", "", name));
addEventListener("hashchange", follow);
addEventListener("resize", () => talk.steps.length && drawChart());
follow();
