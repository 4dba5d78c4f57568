// Shows the server's state, and sends it the user's answers. Names are only ever set as text.

const NONE = "background", EDGE_STEP = 0.25, SHORTEST = 0.25;
const byId = id => document.getElementById(id);
let state = null;
let offered = null; // The card as the server gave it.
let shown = null; // The same, with its edges where the user has put them.
let isTouched = false; // Whether the user chose this card, or has changed it.
let requests = Promise.resolve(), isStopped = false;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const keyOf = card => card && `${card.file}:${card.start}:${card.end}:${card.length !== null}`;
const isAnswer = card => Boolean(card && card.labels.length && card.score === null);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percent = share => `${Math.round(100 * share)}%`;

function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0")}`;
}

function tinted(target, label) {
  const index = state.events.findIndex(event => event.name === label);
  target.style.setProperty("--hue", (210 + 137.5 * index) % 360);
  return target;
}

// Brings a list's children up to date. Those that stay are kept, so their moments play on and clicks are not lost.
function fill(parent, items, key, make) {
  const old = new Map([...parent.children].map(child => [child.key, child]));
  const children = items.map((item, at) => old.get(key(item, at)) ?? Object.assign(make(item, at), { key: key(item, at) }));
  if (children.length !== parent.children.length || children.some((child, at) => child !== parent.children[at])) {
    parent.replaceChildren(...children);
  }
}

function say(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
}

// Requests go one at a time and in order, so a state never overtakes a later one.
function send(action, body) {
  return (requests = requests.then(async () => {
    if (isStopped) return;
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    try {
      const response = await fetch(`/${action}${QUERY}`, options);
      const reply = await response.json();
      if (body) say(reply.error ? `Not done: ${reply.error}` : "");
      if (!response.ok) return;
      state = reply;
      if (reply.show) show(reply.show, true);
      render();
    } catch {
      stop("evjax has stopped. Earlier answers are safe; run the same command to go on.");
    }
  }));
}

function stop(text) {
  isStopped = true;
  say(text);
  for (const control of document.querySelectorAll("button, input")) control.disabled = true;
}

function show(card, isChosen = false) {
  [offered, shown, isTouched] = [card, card && { ...card }, isChosen];
  play(byId("screen"), shown);
}

// Sends what was done with this card. The next appears with the reply, so a quick second key cannot label it unseen.
async function settle(action, body) {
  if (!shown || shown.isSettled) return;
  const card = Object.assign(shown, { isSettled: true });
  await send(action, body);
  card.isSettled = false;
  if (byId("message").hidden && shown === card) {
    show(null);
    render();
  }
}

const answer = label => settle("answer", { card: shown, label, replaced: isAnswer(offered) ? offered : null });

function moveEdge(edge, by) {
  if (!shown || shown.length === null) return;
  shown.end ??= shown.length;
  const [least, most] = edge === "start" ? [0, shown.end - SHORTEST] : [shown.start + SHORTEST, shown.length];
  shown[edge] = Math.max(Math.min(shown[edge] + by * EDGE_STEP, most), least);
  isTouched = true;
  play(byId("screen"), shown, shown[edge]);
  render();
}

async function refocus(action, body) {
  await send(action, body);
  if (action !== "like" && byId("message").hidden) show(null);
  render();
}

function thumbnail(card) {
  const canvas = element("canvas");
  play(canvas, card);
  const title = `${card.name} at ${clock(card.start)}`, score = card.score === null ? [] : [element("span", {}, percent(card.score))];
  return element("button", { className: "thumbnail", title, onclick: () => choose(card) }, canvas, ...score);
}

function choose(card) {
  show(card, true);
  render();
  byId("stage").scrollIntoView({ block: "nearest" });
}

function renderCard() {
  if (!shown && state.questions.length) show(state.questions[0]);
  const idle = state.is_reading || state.is_learning ? "Looking for moments\u2026" : "There is nothing more to offer here.";
  byId("waiting").textContent = !shown ? idle : shown.length === null ? "This video has no preview." : "";
  byId("caption").firstChild.textContent = shown ? shown.name : "";
  byId("start").textContent = shown ? clock(shown.start, 2) : "";
  byId("end").textContent = shown && (shown.end ?? shown.length) !== null ? clock(shown.end ?? shown.length, 2) : "";
  const labels = [...state.events.map(event => event.name), NONE];
  fill(byId("choices"), labels, (label, at) => `${at} ${label}`, (label, at) => {
    const key = label === NONE ? "0" : at < 9 ? String(at + 1) : null;
    const button = element("button", { onclick: () => answer(label), title: label }, label === NONE ? "None of these" : label);
    if (key) button.prepend(element("kbd", {}, key));
    return label === NONE ? button : tinted(Object.assign(button, { className: "tinted" }), label);
  });
  for (const button of byId("choices").children) {
    button.disabled = !shown;
    button.setAttribute("aria-pressed", isAnswer(offered) && offered.labels.includes(button.title));
  }
  for (const id of ["skip", "like", "others"]) byId(id).disabled = !shown;
  byId("undo").disabled = !state.can_undo;
  byId("remove").hidden = !isAnswer(offered);

  const { focus } = state;
  byId("offer").textContent = !focus ? "Up next" : typeof focus === "string" ? `Best fits for \u201c${focus}\u201d` : `Most like the moment at ${clock(focus.start)}`;
  byId("ask").hidden = !focus;
  fill(byId("questions"), nextCards(), keyOf, thumbnail);
}

const nextCards = () => state.questions.filter(card => keyOf(card) !== keyOf(offered)).slice(0, 8);

function renderEvents() {
  document.querySelector("main").classList.toggle("unnamed", !state.events.length);
  byId("welcome").hidden = state.answer_count > 0;
  fill(byId("events"), state.events, (event, at) => `${at} ${event.name}`, ({ name }) => {
    const remove = element("button", { onclick: () => send("remove_event", { name }) }, "Remove");
    const title = element("div", {}, element("b", { className: "cut", title: name }, name), remove);
    return tinted(element("div", { className: "event" }, title, element("p", { className: "soft" }), element("div", { className: "grid" })), name);
  });
  state.events.forEach((event, at) => {
    const [title, summary, finds] = byId("events").children[at].children, quality = event.quality;
    title.lastChild.hidden = event.answers > 0;
    summary.textContent = !event.answers && !event.found ? "No example yet. Label one when you see it." :
      `${event.answers} labelled, ${event.found} more found. ` + (!quality ? "Its quality shows after a second example." :
        `Quality about ${percent(quality[0])} (${percent(quality[1])} to ${percent(quality[2])}).`);
    summary.title = "Quality is the expected average precision, from held-out answers, with its likely range.";
    fill(finds, event.finds.slice(0, state.events.length > 2 ? 4 : 8), card => `${keyOf(card)} ${percent(card.score)}`, thumbnail);
  });
}

function renderAnswers() {
  byId("answer-count").textContent = `${counted(state.answer_count, "answer")} in ${state.list.split(/[\\/]/).pop()}`;
  fill(byId("answers"), state.answers, card => `${keyOf(card)} ${card.labels}`, card => {
    const isNone = card.labels[0] === NONE;
    const label = element("b", { className: isNone ? "cut soft" : "cut tinted" }, isNone ? "none" : card.labels.join(", "));
    const name = element("span", { className: "cut path soft" }, element("bdi", {}, card.name));
    return element("button", { onclick: () => choose(card), title: "Review or change this answer" }, tinted(label, card.labels[0]), name, clock(card.start));
  });
  state.answers.forEach((card, at) => byId("answers").children[at].setAttribute("aria-pressed", isAnswer(offered) && keyOf(card) === keyOf(offered)));
  const unreadable = byId("unreadable");
  unreadable.hidden = !state.unreadable.length;
  unreadable.firstChild.textContent = `${counted(state.unreadable.length, "video")} could not be read`;
  fill(unreadable.lastChild, state.unreadable, String, line => element("li", {}, line));
}

function render() {
  if (isStopped) return;
  const read = `${counted(state.moments, "moment")} from ${counted(Math.ceil(state.seconds / 60), "minute")} of video`;
  const progress = !state.moments ? "Reading the first videos\u2026" : state.is_reading ? `${read}, and still reading\u2026` : state.is_sample ? `A sample of the pile: ${read}.` : `${read}.`;
  byId("progress").textContent = `${progress} ${state.saving}`;
  byId("save").hidden = !state.can_save;
  byId("searching").hidden = !state.reads_text;
  renderCard();
  renderEvents();
  renderAnswers();
}

const actions = {
  skip: () => settle("skip", { cards: [offered] }),
  others: () => settle("skip", { cards: [offered, ...nextCards()] }),
  remove: () => isAnswer(offered) && settle("remove_answer", { card: offered }),
  undo: () => send("undo", {}),
  like: () => shown && refocus("like", { card: shown }),
  ask: () => state.focus && refocus("ask", {}),
  save: () => send("save", {}),
  finish: async () => {
    await send("finish", {});
    stop(`Finished. ${state.can_save ? "The model is being trained; see the terminal. " : ""}You can close this page.`);
  },
};
const KEYS = { s: "skip", o: "others", u: "undo", m: "like", escape: "ask", delete: "remove" };

for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
for (const button of document.querySelectorAll("[data-edge]")) {
  button.onclick = () => moveEdge(button.dataset.edge, Number(button.dataset.by));
}

function onSubmit(form, input, submit) {
  byId(form).onsubmit = event => {
    event.preventDefault();
    const text = byId(input).value;
    byId(input).blur(); // The keys answer again.
    if (text.trim()) submit(text);
  };
}

onSubmit("naming", "name", async name => {
  byId("name").value = "";
  await send("add_event", { name });
  // Its name may lead to better moments than the one on show.
  while (state.is_learning && state.moments && !isStopped) await poll(100);
  if (!isTouched && state.reads_text && !state.focus) show(null);
  render();
});
onSubmit("searching", "text", text => refocus("search", { text }));

document.addEventListener("keydown", event => {
  if (event.target instanceof HTMLInputElement) return void (event.key === "Escape" && event.target.blur());
  if (event.ctrlKey || event.metaKey || event.altKey || !state || isStopped) return;
  // By its place, since some layouts have digits only with Shift.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1], key = event.key.toLowerCase();
  if (key === "arrowleft" || key === "arrowright") moveEdge(event.shiftKey ? "end" : "start", key === "arrowleft" ? -1 : 1);
  else if (event.repeat) return;
  else if (digit === "0") answer(NONE);
  else if (digit && state.events[digit - 1]) answer(state.events[digit - 1].name);
  else if (KEYS[key]) actions[KEYS[key]]();
  else return;
  event.preventDefault();
});

async function poll(milliseconds) {
  await new Promise(resolve => setTimeout(resolve, milliseconds));
  await send("state");
}

(async () => {
  await send("state");
  if (state && !state.events.length) byId("name").focus();
  while (!isStopped) await poll(250);
})();
