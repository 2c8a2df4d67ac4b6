"use strict";
// The chart. It shares one script, and so its names, with page.js.

function draw(tag, attributes, text = "") {
  const node = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
}

function drawChart() {
  const { steps, totals } = talk,
    width = chart.clientWidth - LEFT;
  const shown = steps.slice(first - 1, first - 1 + span),
    count = Math.min(shown.length, Math.floor(width / 2));
  // With more steps than bars, a bar is the largest of its steps and has the marks of them all.
  const bars = Array.from({ length: count }, (_, i) => {
    const group = shown.slice(Math.ceil((i * span) / count), Math.ceil(((i + 1) * span) / count));
    return {
      ...group.reduce((a, b) => (b.tokens > a.tokens ? b : a)),
      group,
      marks: group.flatMap((step) => step.marks),
    };
  });
  const pitch = width / count,
    gap = pitch > 5 ? Math.min(pitch * 0.2, 8) : 0,
    x = (i) => LEFT + i * pitch;
  const box = (i, low, high, w = pitch - gap) => `M${x(i) + (pitch - w) / 2} ${low}V${high}h${w}V${low}z`;
  const boxes = (name, path) => draw("path", { class: name, d: bars.map(path).join("") });
  const outline = (y) => bars.map((bar, i) => `${i ? "V" : `M${LEFT} `}${y(bar)}H${x(i + 1)}`).join("");
  const side = (y, text) => draw("text", { class: "end", x: LEFT - 8, y: y + 4 }, text);
  const rule = (y) => draw("path", { class: "grid", d: `M${LEFT} ${y + 0.5}h${width}` });
  let bottom = -14;

  function panel(title, height, top, lines) {
    draw("text", { class: "title", y: bottom + 27 }, title);
    const base = (bottom += 40 + height),
      y = (value) => base - (Math.min(value, top) / top) * height;
    const power = 10 ** Math.floor(Math.log10(top / lines)),
      tick = power * [1, 2, 5, 10].find((n) => n * power >= top / lines);
    for (let value = 0; value <= top; value += Math.ceil(tick)) {
      rule(Math.round(y(value)));
      side(y(value), short(value));
    }
    return y;
  }
  function limit(y, top) {
    if (!totals.window) return;
    const size = bars.findLast((bar) => bar.window)?.window ?? totals.window,
      text = `window ${number(size)}`;
    if (size <= top) draw("path", { class: "limit", d: outline((bar) => y(bar.window ?? size)) });
    draw("text", { class: "label end", x: LEFT + width - 6, y: y(size) - 5 }, size <= top ? text : `↑ ${text}`);
  }

  chart.replaceChildren();
  if (totals.largest_without > totals.largest * 1.05) {
    const top = most(bars, (bar) => Math.max(bar.without, bar.tokens)) * 1.05 + 1;
    const y = panel("Without Holdall: every message, whole", 104, top, 3),
      edge = outline((bar) => y(bar.without));
    draw("path", { class: "without", d: `${edge}V${bottom}H${LEFT}z` });
    draw("path", { class: "edge", d: edge });
    if (totals.window <= top) limit(y, top);
  }
  const peak = most(bars, (bar) => bar.tokens),
    room = most(bars, (bar) => bar.window);
  const top = (room > peak * 4 ? peak * 1.2 : Math.max(room, peak)) * 1.08 + 1;
  const y = panel(totals.window ? "With Holdall: what the model saw" : "Tokens before each reply", 216, top, 5);
  Object.keys(kinds).forEach((kind, k) =>
    boxes(kind, (bar, i) => {
      const below = bar.kinds.slice(0, k).reduce((a, b) => a + b, 0);
      return bar.kinds[k] ? box(i, y(below), y(below + bar.kinds[k])) : "";
    }),
  );
  limit(y, top);
  const budget = bars.findLast((bar) => bar.budget)?.budget;
  for (const [key, text] of Object.entries({ limit: "largest request allowed", full: "full at" })) {
    if (!(budget?.[key] <= top)) continue;
    draw("path", { class: "limit budget", d: outline((bar) => y((bar.budget ?? budget)[key])) });
    draw("text", { class: "label budget", x: LEFT + 6, y: y(budget[key]) - 5 }, `${text} ${number(budget[key])}`);
  }
  const every = [1, 2, 5]
    .flatMap((n) => [1, 10, 100, 1e3, 1e4, 1e5].map((p) => n * p))
    .sort((a, b) => a - b)
    .find((n) => (n * width) / span > 56);
  side((bottom += 12), "step");
  for (let step = Math.ceil(first / every) * every; step < first + span; step += every) {
    const at = LEFT + ((step - first + 0.5) * width) / span;
    if (at < LEFT + width - 3 * number(step).length)
      draw("text", { class: "middle", x: at, y: bottom + 4 }, number(step));
  }
  bottom += 10;
  for (const kind of talk.lanes) {
    rule(bottom + 8);
    side(bottom + 8, kind);
    for (const ok of [true, false]) {
      const marked = (bar) => bar.marks.some((mark) => mark.kind === kind && mark.ok === ok),
        tall = ok ? 4 : 7;
      boxes(ok ? kind : "failed", (bar, i) =>
        marked(bar) ? box(i, bottom + 8 + tall, bottom + 9 - tall, clamp(pitch - gap, 2, 18)) : "",
      );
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
    bottom += 48;
    rule(bottom);
    side(bottom - 10, name);
    side(bottom - 32, name === "cache" ? "100%" : dollars(full));
    boxes(name, (bar, i) => box(i, bottom, bottom - (34 * value(bar)) / full));
  }
  draw("rect", {
    class: "cursor",
    x: x(Math.floor(((current - first) * count) / span)),
    y: 22,
    width: pitch,
    height: bottom - 20,
  });
  chart.setAttribute("height", bottom + 4);
}
