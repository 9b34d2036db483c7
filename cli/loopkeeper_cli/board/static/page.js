// What every page does: it takes pushed parts, sends its forms, keeps what is typed, and tells the time.

const MOST_WAIT = 5000;
const SETTLE = 600; // ms in which a question that has just appeared, or moved, takes no answer
const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];

export const byId = (id) => document.getElementById(id);
export const socketAddress = (path) => location.origin.replace(/^http/, "ws") + path;

function follow(wait = 250) {
  const socket = new WebSocket(socketAddress(document.body.dataset.live));
  socket.onopen = () => {
    const held = [...document.querySelectorAll("[data-version]")].map((part) => [part.id, part.dataset.version]);
    socket.send(JSON.stringify(Object.fromEntries(held)));
  };
  socket.onmessage = (event) => {
    wait = 250;
    byId("offline").hidden = true;
    update(JSON.parse(event.data));
    document.body.dataset.following = "";
  };
  socket.onclose = () => {
    byId("offline").hidden = wait === 250; // one quick retry first, as after a phone's sleep
    setTimeout(follow, wait, Math.min(wait * 2, MOST_WAIT));
  };
}

function update({ put, gone }) {
  const places = new Map([...document.querySelectorAll(".answers")].map((form) => [draftKey(form), topOf(form)]));
  const asked = openQuestion();
  for (const id of gone) byId(id)?.remove();
  for (const part of put) place(part);
  document.dispatchEvent(new Event("updated"));
  if (asked && asked !== openQuestion() && !answered.has(asked)) {
    say("Somebody else answered the question first, or the agent withdrew it.");
  }
  for (const form of document.querySelectorAll(".answers:not(.words)")) {
    if (places.get(draftKey(form)) !== topOf(form)) settle(form);
  }
}

const answered = new Set(); // the questions that this page has sent an answer to
const openQuestion = () => document.querySelector("#question [name=question]")?.value;
const topOf = (element) => Math.round(element.getBoundingClientRect().top);

function place({ id, into, html }) {
  const old = byId(id);
  const list = into && byId(into);
  if (!old && !list) return;
  const template = document.createElement("template");
  template.innerHTML = html;
  const part = template.content.firstElementChild;
  const focused = old?.contains(document.activeElement) && document.activeElement;
  if (old && (!list || (old.parentNode === list && old.dataset.order === part.dataset.order))) {
    old.replaceWith(part);
  } else {
    old?.remove();
    list.insertBefore(part, [...list.children].find((each) => each.dataset.order > part.dataset.order) ?? null);
  }
  prepare(part);
  if (focused) refocus(part, focused);
}

function refocus(part, before) {
  const sign = (each) => [each.form && draftKey(each.form), each.name, each.href, each.textContent].join();
  const same = [...part.querySelectorAll(before.tagName)].find((each) => sign(each) === sign(before));
  if (!same) part.tabIndex = -1;
  (same ?? part).focus({ preventScroll: true });
  if (same && before.selectionStart != null) same.setSelectionRange(before.selectionStart, before.selectionEnd);
}

// A finger that was on its way to another question's button must not land on this one's.
function settle(form) {
  clearTimeout(form.settling);
  const mark = (value) => form.querySelectorAll("button").forEach((button) => (button.ariaDisabled = value));
  mark("true");
  form.settling = setTimeout(mark, SETTLE, null);
}

function prepare(root) {
  for (const field of root.querySelectorAll("form[method=post] :is(textarea, input:not([type=hidden]))")) {
    field.value = sessionStorage.getItem(draftKey(field.form) + field.name) ?? field.value;
  }
  tellTime(root);
}

function tellTime(root) {
  for (const time of root.querySelectorAll("time")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
    time.textContent = unit ? `${Math.floor(seconds / size)}${unit} ago` : "just now";
  }
}

function draftKey(form) {
  return `${form.getAttribute("action")} ${form.className} ${form.elements.question?.value ?? ""} `;
}

let fading;
function say(words, failed) {
  clearTimeout(fading);
  byId("said").textContent = words;
  byId("said").className = failed ? "failed" : "";
  if (!failed) fading = setTimeout(() => (byId("said").textContent = ""), 6000);
}

const unanswered = new Map(); // a request's content, to its id: sent again after a lost answer, it counts once
const underWay = new Set();

async function submit(form, button) {
  const [key, fields] = [draftKey(form), Object.fromEntries(new FormData(form, button))];
  if (underWay.has(key) || button?.ariaDisabled || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const content = key + JSON.stringify(fields);
  const id = unanswered.get(content) ?? `board-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  unanswered.set(content, id);
  underWay.add(key);
  answered.add(fields.question);
  form.ariaBusy = "true";
  say("");
  try {
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body: JSON.stringify({ ...fields, id }) });
    const isJson = reply.headers.get("Content-Type")?.includes("json");
    const { said = "", go } = isJson ? await reply.json() : { said: await reply.text() };
    if (reply.ok) {
      unanswered.delete(content);
      forget(key, fields);
    }
    if (go) location.assign(go);
    say(said, !reply.ok);
  } catch {
    say("The board did not answer. Try again: nothing is sent twice.", true);
  } finally {
    underWay.delete(key);
    form.ariaBusy = null;
  }
}

// The form may have been replaced meanwhile, and more may have been typed into it.
function forget(key, sent) {
  const form = [...document.forms].find((each) => draftKey(each) === key);
  for (const [name, value] of Object.entries(sent)) {
    if (sessionStorage.getItem(key + name) !== value) continue;
    sessionStorage.removeItem(key + name);
    if (form) form.elements[name].value = "";
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  submit(event.target, event.submitter);
});
document.addEventListener("input", ({ target }) => {
  if (target.form?.method === "post") sessionStorage.setItem(draftKey(target.form) + target.name, target.value);
});
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  } else if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    say("");
  }
});
byId("said").onclick = () => say("");

prepare(document);
setInterval(tellTime, 30000, document);
if (document.body.dataset.live) follow();
