// The chart: one bar for each step, with events, cache and cost in strips below it.

const chart = byId("chart");
const AXIS_WIDTH = 64;
const NARROWEST_BAR = 2;
const FEWEST_STEPS = 20;
const LANES = ["offload", "clear", "handoff", "revision", "prompt", "restore", "search", "query", "recall", "subagent"];
let plot = null;

function draw(tag, attributes, text = "") {
  const node = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`. */
function roundInterval(least) {
  const power = 10 ** Math.max(Math.floor(Math.log10(least)), 0);
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

/** The bars and their places. Panels are drawn from the top down, and each moves `bottom` on. */
class Plot {
  constructor(steps) {
    this.width = Math.max(chart.clientWidth - AXIS_WIDTH, NARROWEST_BAR);
    this.bottom = -14;
    const count = Math.min(steps.length, Math.floor(this.width / NARROWEST_BAR));
    this.pitch = this.width / count;
    this.barWidth = this.pitch > 5 ? this.pitch - Math.min(this.pitch * 0.2, 8) : this.pitch;

    // With more steps than bars, a bar is the largest of its steps and has the marks of them all.
    const startOf = (index) => Math.ceil((index * steps.length) / count);
    this.bars = Array.from({ length: count }, (_, index) => {
      const group = steps.slice(startOf(index), startOf(index + 1));
      const tallest = group.reduce((best, step) => (step.tokens > best.tokens ? step : best));
      const marks = group.flatMap((step) => step.marks);
      return { ...tallest, group, marks, left: AXIS_WIDTH + index * this.pitch };
    });
  }

  barAt(clientX) {
    const index = Math.floor((clientX - chart.getBoundingClientRect().left - AXIS_WIDTH) / this.pitch);
    return this.bars[clamp(index, 0, this.bars.length - 1)];
  }

  box(bar, low, high, width = this.barWidth) {
    return `M${bar.left + (this.pitch - width) / 2} ${low}V${high}h${width}V${low}z`;
  }

  boxes(className, pathOf) {
    draw("path", { class: className, d: this.bars.map(pathOf).join("") });
  }

  /** A line that has the height `heightOf(bar)` over each bar. */
  outline(heightOf) {
    const parts = this.bars.map((bar) => `V${heightOf(bar)}H${bar.left + this.pitch}`);
    return `M${AXIS_WIDTH} ${heightOf(this.bars[0])}${parts.join("")}`;
  }

  axisLabel(y, text) {
    draw("text", { class: "end", x: AXIS_WIDTH - 8, y: y + 4 }, text);
  }

  rule(y) {
    draw("path", { class: "grid", d: `M${AXIS_WIDTH} ${Math.round(y) + 0.5}h${this.width}` });
  }

  /** Starts a panel whose axis goes from 0 to `top`. Returns the function from a value to its height. */
  panel(title, height, top, ticks, label = short) {
    draw("text", { class: "title", y: this.bottom + 27 }, title);
    this.bottom += 40 + height;
    const base = this.bottom;
    const heightOf = (value) => base - (Math.min(value, top) / top) * height;
    for (const value of ticks) {
      this.rule(heightOf(value));
      this.axisLabel(heightOf(value), label(value));
    }
    return heightOf;
  }
}

function ticksUpTo(top, most) {
  const interval = roundInterval(top / most);
  return Array.from({ length: Math.floor(top / interval) + 1 }, (_, index) => index * interval);
}

function drawChart() {
  const { steps, totals } = view.conversation;
  const first = view.firstInChart - 1;
  plot = new Plot(steps.slice(first, first + view.stepsInChart));
  chart.replaceChildren();
  if (savesTokens(totals)) drawWithout();
  drawRequests();
  drawStepNumbers();
  drawLanes();
  if (totals.cache_share !== null) drawCache();
  if (totals.cost) drawCost();

  const chosen = plot.bars.find((bar) => bar.group.at(-1).step >= view.step);
  draw("rect", { class: "cursor", x: chosen.left, y: 22, width: plot.pitch, height: plot.bottom - 20 });
  chart.setAttribute("height", plot.bottom + 8);
}

/** An imported conversation was not managed by Holdall, so there is nothing to compare. */
function savesTokens(totals) {
  return Boolean(totals.window) && totals.largest_without > totals.largest * 1.05;
}

function drawWithout() {
  const top = largest(plot.bars, (bar) => Math.max(bar.without, bar.tokens)) * 1.05 + 1;
  const heightOf = plot.panel("Without Holdall: every message, whole", 90, top, ticksUpTo(top, 3));
  const edge = plot.outline((bar) => heightOf(bar.without));
  draw("path", { class: "without", d: `${edge}V${plot.bottom}H${AXIS_WIDTH}z` });
  draw("path", { class: "edge", d: edge });
  if (view.conversation.totals.window <= top) drawWindow(heightOf, top);
}

function drawRequests() {
  const hasWindow = Boolean(view.conversation.totals.window);
  const peak = largest(plot.bars, (bar) => bar.tokens);
  const room = largest(plot.bars, (bar) => bar.window);
  const isWindowFarAbove = room > peak * 4;
  const top = (isWindowFarAbove ? peak * 1.2 : Math.max(room, peak)) * 1.1 + 1;
  const title = hasWindow ? "With Holdall: what the model saw" : "Tokens before each reply";
  const heightOf = plot.panel(title, 200, top, ticksUpTo(top, 5));

  for (const [index, kind] of Object.keys(kinds).entries()) {
    plot.boxes(kind, (bar) => {
      if (!bar.kinds[index]) return "";
      const below = sum(bar.kinds.slice(0, index), (tokens) => tokens);
      return plot.box(bar, heightOf(below), heightOf(below + bar.kinds[index]));
    });
  }
  if (hasWindow) drawWindow(heightOf, top);
  drawFullLine(heightOf, top);

  const tallest = plot.bars.find((bar) => bar.tokens === peak);
  const middle = clamp(tallest.left + plot.pitch / 2, AXIS_WIDTH + 24, AXIS_WIDTH + plot.width - 24);
  draw("text", { class: "label middle peak", x: middle, y: heightOf(peak) - 4 }, number(peak));
}

function drawWindow(heightOf, top) {
  const size = plot.bars.findLast((bar) => bar.window)?.window ?? view.conversation.totals.window;
  let text = `window ${number(size)}`;
  if (size <= top) {
    draw("path", { class: "limit", d: plot.outline((bar) => heightOf(bar.window ?? size)) });
  } else {
    text = `↑ ${text}`;
  }
  draw("text", { class: "label end", x: AXIS_WIDTH + plot.width - 6, y: heightOf(size) - 5 }, text);
}

function drawFullLine(heightOf, top) {
  const budget = plot.bars.findLast((bar) => bar.budget)?.budget;
  if (!budget || budget.full > top) return;
  draw("path", { class: "limit budget", d: plot.outline((bar) => heightOf((bar.budget ?? budget).full)) });
  const place = { x: AXIS_WIDTH + 6, y: heightOf(budget.full) - 5 };
  draw("text", { class: "label budget", ...place }, `full at ${number(budget.full)}`);
}

function drawStepNumbers() {
  const { firstInChart, stepsInChart } = view;
  const stepWidth = plot.width / stepsInChart;
  const interval = roundInterval(56 / stepWidth);
  plot.bottom += 12;
  plot.axisLabel(plot.bottom, "step");
  for (let step = Math.ceil(firstInChart / interval) * interval; step < firstInChart + stepsInChart; step += interval) {
    const x = (step - firstInChart + 0.5) * stepWidth;
    const halfOfLabel = 3 * number(step).length;
    if (x + halfOfLabel < plot.width) {
      draw("text", { class: "middle", x: AXIS_WIDTH + x, y: plot.bottom + 4 }, number(step));
    }
  }
  plot.bottom += 10;
}

function drawLanes() {
  const width = clamp(plot.barWidth, NARROWEST_BAR, 18);
  for (const kind of LANES.filter((lane) => view.conversation.markKinds.has(lane))) {
    const middle = plot.bottom + 8;
    const has = (bar, ok) => bar.marks.some((mark) => mark.kind === kind && mark.ok === ok);
    plot.rule(middle);
    plot.axisLabel(middle, kind);
    plot.boxes(`mark-${kind}`, (bar) => (has(bar, true) ? plot.box(bar, middle + 4, middle - 3, width) : ""));
    plot.boxes("failed", (bar) => (has(bar, false) ? plot.box(bar, middle + 7, middle - 6, width) : ""));
    plot.bottom += 17;
  }
}

function drawCache() {
  const share = view.conversation.totals.cache_share;
  if (!share) {
    plot.panel("Read from cache: nothing", -10, 1, []);
    return;
  }
  const heightOf = plot.panel(`Read from cache: ${percent(share)} in all`, 30, 1, [0, 1], percent);
  plot.boxes("cache", (bar) => {
    const sent = sum(bar.group, (step) => step.tokens);
    const cached = sum(bar.group, (step) => step.cached);
    return cached ? plot.box(bar, heightOf(0), heightOf(cached / sent)) : "";
  });
}

function drawCost() {
  const meanCost = (bar) => sum(bar.group, (step) => step.usage.cost) / bar.group.length;
  const top = largest(plot.bars, meanCost) || 1;
  const heightOf = plot.panel("Cost of a step", 30, top, [0, top], (cost) => (cost ? dollars(cost) : "0"));
  plot.boxes("cost", (bar) => plot.box(bar, heightOf(0), heightOf(meanCost(bar))));
}

function showTooltip(event) {
  const bar = plot.barAt(event.clientX);
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  tooltip.textContent = joined(
    `Step ${number(bar.step)}: ${number(bar.tokens)} tokens`,
    bar.group.length > 1 && `the largest of ${bar.group.length} steps`,
    cacheNote(bar),
    savesTokens(view.conversation.totals) && `${number(bar.without)} without Holdall`,
  );
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${event.clientY + 18}px`;
}

/** Moves the chart so that it has the chosen step in its middle. */
function centreChart() {
  const last = view.conversation.steps.length - view.stepsInChart + 1;
  view.firstInChart = clamp(view.step - Math.floor(view.stepsInChart / 2), 1, last);
}

function zoom(factor) {
  const steps = view.conversation.steps.length;
  view.stepsInChart = clamp(Math.round(view.stepsInChart * factor), Math.min(FEWEST_STEPS, steps), steps);
  centreChart();
  drawChart();
}
