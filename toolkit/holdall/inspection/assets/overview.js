// What is shown of a whole conversation: its heading, the tiles, and the lists beside the step.

const LARGEST_LISTED = 5;

function showConversation(conversation) {
  const { name, steps } = conversation;
  view.conversation = conversation;
  view.firstInChart = 1;
  view.stepsInChart = steps.length;
  view.openPieces.clear();
  closeFound();
  if (!conversation.markKinds) prepare(conversation);

  document.title = `${name} · Holdall`;
  byId("name").textContent = name;
  byId("about").replaceChildren(about(conversation), ...parentLink(conversation));
  byId("conversation").selectedIndex = conversationNumbers.get(name);
  byId("count").textContent = `of ${number(steps.length)}`;
  byId("step").max = steps.length;
  chart.setAttribute("aria-valuemax", steps.length);
  byId("tiles").replaceChildren(...(steps.length ? tiles(conversation) : []));
  byId("aside").replaceChildren(...sideLists(conversation));
  for (const id of ["search", "tiles", "overview", "detail"]) byId(id).hidden = !steps.length;
}

/** Works out what is needed again and again, and gives each subagent a mark at the step that started it. */
function prepare(conversation) {
  const { steps } = conversation;
  conversation.tasks = conversation.subagents.map((name) => {
    const { task, startedAt, totals } = conversations[conversationNumbers.get(name)];
    const cost = totals.cost && dollars(totals.cost);
    const figures = joined(counted(totals.steps, "step"), `${short(totals.sent)} tokens`, cost);
    const mark = { kind: "subagent", text: task, name, figures, ok: true, pieces: [] };
    steps[startedAt - 1]?.marks.push(mark);
    return { mark, step: startedAt };
  });
  conversation.markKinds = new Set(steps.flatMap((step) => step.marks.map((mark) => mark.kind)));
  conversation.usedKinds = Object.keys(kinds).map((_, index) => steps.some((step) => step.kinds[index]));
  conversation.largestSteps = steps.toSorted((one, other) => other.tokens - one.tokens).slice(0, LARGEST_LISTED);
}

function about(conversation) {
  const { totals, subagents } = conversation;
  if (!totals.steps) return `No model has replied ${subagents.length ? "in this conversation itself" : "yet"}.`;
  const steps = counted(totals.steps, "step");
  const room = totals.window ? `window of ${number(totals.window)} tokens` : "imported";
  if (isReplayed(conversation)) return joined(steps, room, "a replay, so sizes and cache are estimates");

  let sizes = "estimated sizes";
  if (totals.reported === totals.steps) sizes = "sizes as the provider reported them";
  else if (totals.reported) sizes = "sizes partly estimated";
  return joined(steps, totals.models.join(", "), room, sizes);
}

function parentLink({ name, startedAt }) {
  const parent = conversations.find((other) => other.subagents.includes(name));
  return parent ? [" · started by ", link(parent.name, addressOf(startedAt ?? "", parent.name))] : [];
}

function tile(title, value, note) {
  return make("div", "card", make("dt", "", title), make("dd", "", make("b", "", value), make("small", "", note)));
}

function tiles(conversation) {
  const { totals, steps, largestSteps } = conversation;
  const saves = savesTokens(totals);
  const peak = largestSteps[0].step;
  const without = (tokens) => (saves ? `${large(tokens)} without Holdall` : "tokens");
  const toPeak = stepLink(number(totals.largest), peak);
  const nodes = [
    tile(`Largest request, step ${number(peak)}`, toPeak, without(totals.largest_without)),
    tile("Tokens sent in all", large(totals.sent), without(totals.sent_without)),
  ];
  if (totals.window) {
    const over = (size) => number(steps.filter((step) => step.window && step[size] > step.window).length);
    const note = `${over("without")} of ${number(totals.steps)} without Holdall`;
    nodes.push(tile("Over the window", over("tokens"), note));
    nodes.push(tile("Offloaded, cleared, cut", movedOut(totals), "messages, all kept in files"));
  }
  const lookups = Object.values(totals.lookups);
  const made = sum(lookups, (counts) => counts.made);
  if (made) nodes.push(tile("Look-ups", number(made), `${number(sum(lookups, (counts) => counts.found))} succeeded`));

  const cached = totals.cache_share === null ? "" : percent(totals.cache_share);
  if (totals.cost !== null) nodes.push(tile("Cost", dollars(totals.cost), cached && `${cached} read from cache`));
  else if (cached) nodes.push(tile("Read from cache", cached, "of the tokens sent"));
  return nodes;
}

/** Three counts, each of which lists its messages. */
function movedOut(totals) {
  function count(title, state) {
    const node = button(short(totals[title]), () => listState(state, title), `count ${state}`);
    node.setAttribute("aria-label", `List the ${number(totals[title])} ${title}`);
    return node;
  }
  const offloaded = count("offloaded", "previewed");
  return make("span", "", offloaded, " · ", count("cleared", "cleared"), " · ", count("cut", "cut"));
}

function sideLists({ steps, tasks, largestSteps }) {
  const events = steps.flatMap(({ marks, step }) => marks.map((mark) => ({ mark, step })));
  const ofKinds = (...wanted) => events.filter(({ mark }) => wanted.includes(mark.kind));
  const lists = {
    "What left the window": ofKinds("offload", "clear", "handoff", "revision"),
    "Changes to the prompt": ofKinds("prompt"),
    "Look-ups": ofKinds("restore", "search", "query", "recall"),
    Subagents: tasks,
  };
  const cards = [];
  for (const [title, list] of Object.entries(lists)) {
    if (list.length) cards.push(card(title, batched(list, eventLine)));
  }
  if (steps.length > LARGEST_LISTED) cards.push(card("Largest requests", largestSteps.map(sizeLine)));
  return cards;
}

function card(title, lines) {
  return make("section", "card", make("h2", "", title), make("div", "", ...lines));
}

function eventLine({ mark, step }) {
  return make("p", markClass(mark), step && stepLink(`Step ${number(step)}`, step), markText(mark));
}

function sizeLine({ step, tokens }) {
  return make("p", "event", stepLink(`Step ${number(step)}`, step), `${number(tokens)} tokens`);
}
