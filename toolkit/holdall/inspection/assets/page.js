// Moving about: the address, the keys, the pointer and the buttons.

const ZOOM = 3;
const PAUSE_MILLISECONDS = 200;
let savingAddress;
let searching;

function choose(step) {
  view.step = clamp(Math.round(step) || 1, 1, view.conversation.steps.length);
  showStep();
}

/** Shows what the address names, which is "#conversation/step". */
function followAddress() {
  const [index, step] = location.hash.slice(1).split("/").map(Number);
  const conversation = conversations[index] ?? conversations[0];
  clearTimeout(savingAddress);
  if (conversation !== view.conversation) {
    showConversation(conversation);
    scrollTo(0, 0);
  }
  if (conversation.steps.length) choose(step || conversation.steps.length);
}

/** Changes the step, and keeps the reader's place. */
function go(step, { mayScroll = true } = {}) {
  keepingPlace(() => choose(step), { mayScroll });
  clearTimeout(savingAddress); // Browsers limit how often the address may change.
  savingAddress = setTimeout(() => history.replaceState(null, "", addressOf(view.step)), PAUSE_MILLISECONDS);
}

/** Follows a link to a step. The browser's Back button undoes it. */
function visit(step, piece) {
  clearTimeout(savingAddress);
  history.replaceState(null, "", addressOf(view.step));
  history.pushState(null, "", addressOf(step));
  if (piece) view.openPieces.add(piece);
  choose(step);
  reveal(piece);
}

function goToEvent(direction) {
  const steps = view.conversation.steps.filter((step) => step.marks.length);
  if (direction < 0) steps.reverse();
  const next = steps.find(({ step }) => Math.sign(step - view.step) === direction);
  if (next) go(next.step);
}

const KEYS = {
  ArrowLeft: () => go(view.step - 1),
  ArrowRight: () => go(view.step + 1),
  p: () => goToEvent(-1),
  n: () => goToEvent(1),
  "+": () => zoom(1 / ZOOM),
  "=": () => zoom(1 / ZOOM),
  "-": () => zoom(ZOOM),
  "/": () => byId("search").focus(),
};
const CHART_KEYS = {
  Home: () => go(1),
  End: () => go(Infinity),
  PageUp: () => go(view.step + 10),
  PageDown: () => go(view.step - 10),
};

document.onkeydown = (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !view.conversation.steps.length) return;
  const action = KEYS[event.key] ?? (event.target === chart && CHART_KEYS[event.key]);
  if (action) {
    event.preventDefault();
    action();
  }
};

function chooseBar(event) {
  const { step } = plot.barAt(event.clientX);
  if (step !== view.step) go(step, { mayScroll: false });
}

// A mouse chooses by pressing or dragging. A finger may be scrolling, so only its tap chooses.
chart.onclick = chooseBar;
chart.onpointerdown = chart.onpointermove = (event) => {
  if (event.pointerType !== "mouse") return;
  if (event.buttons === 1) {
    chart.setPointerCapture(event.pointerId);
    chooseBar(event);
  }
  showTooltip(event);
};
chart.onpointerleave = () => (byId("tooltip").hidden = true);

byId("previous").onclick = KEYS.ArrowLeft;
byId("next").onclick = KEYS.ArrowRight;
byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("step").onchange = (event) => go(event.target.valueAsNumber);
byId("by-size").onchange = () => {
  showContents(currentStep());
  reveal();
};
byId("close-found").onclick = closeFound;
byId("search").oninput = () => {
  clearTimeout(searching);
  searching = setTimeout(search, PAUSE_MILLISECONDS);
};
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  clearTimeout(searching);
  search();
};

const chooser = byId("conversation");
for (const { name } of conversations) chooser.append(make("option", "", name));
chooser.hidden = conversations.length < 2;
chooser.onchange = () => (location.hash = chooser.selectedIndex);

addEventListener("hashchange", followAddress);
addEventListener("resize", () => view.conversation.steps.length && drawChart());
followAddress();
