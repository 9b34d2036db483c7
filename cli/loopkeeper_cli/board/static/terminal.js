// A terminal: ttyd's page in a frame, its socket, and the keys that a phone lacks.

import { byId, socketAddress } from "./page.js";

const KEYS = { Escape: "\x1b", Tab: "\t", Enter: "\r", Up: "\x1b[A", Down: "\x1b[B", Right: "\x1b[C", Left: "\x1b[D" };
const INPUT = 48; // ttyd's mark on typed bytes
const MARGIN = 30; // px that ttyd's page keeps around the screen
const RETRY = 2000;
const [terminal, screen, earlier] = ["terminal", "screen", "earlier"].map(byId);
const steering = terminal.classList.contains("steering");
const control = document.querySelector("#keys [value=Ctrl]");
const boardTitle = document.title;

let target = {}; // the node, and the tmux session or the hub; or else why there is none
let name, frame, socket, retry, whole;
const taps = []; // Typed keys come late, through the frame. A tap waits here for those that were typed before it.

const path = (what) => `/nodes/${encodeURIComponent(target.node)}/terminal/${what}?${new URLSearchParams({ arg: name })}`;

function show(state, words) {
  terminal.dataset.state = state;
  byId("state").textContent = words;
  byId("reconnect").hidden = state !== "ended";
  byId("scroll").hidden = !(state === "live" && name);
  if (frame) frame.inert = state !== "live";
  if (state === "live") return;
  taps.length = 0;
  scrollBack(false);
}

function showLive() {
  const cropped = screen.scrollWidth > screen.clientWidth || screen.scrollHeight > screen.clientHeight;
  const watching = whole && cropped ? `Watching a screen of ${whole}. Scroll to see the rest.` : "Watching.";
  show("live", steering ? "Live." : watching);
}

function hangUp() {
  clearTimeout(retry);
  if (socket) socket.onclose = socket.onmessage = null;
  socket?.close();
  socket = null;
}

// Each connection gets a new terminal, which has no query of an earlier one left to answer.
function connect() {
  hangUp();
  let problem = "The connection is lost.";
  socket = new WebSocket(socketAddress(path("socket")), "tty");
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return frame.contentWindow.postMessage({ output: data }, "*");
    const news = JSON.parse(data);
    problem = news.problem ?? problem;
    if (news.ready) openFrame();
    if (news.ended) {
      hangUp();
      show("ended", "This session has ended. The terminal takes no input.");
    }
  };
  socket.onclose = () => {
    socket = null;
    show("lost", `${problem} Trying again; nothing that you type is sent.`);
    retry = setTimeout(connect, RETRY);
  };
}

function openFrame() {
  const look = { fontSize: innerWidth < 600 ? 13 : 14, rendererType: "dom", disableResizeOverlay: true };
  frame = Object.assign(document.createElement("iframe"), { title: "Terminal", tabIndex: steering ? 0 : -1 });
  frame.src = `${path("frame")}&${new URLSearchParams(look)}`;
  screen.replaceChildren(frame);
}

function send(bytes) {
  if (control?.ariaPressed === "true" && bytes[0] === INPUT) {
    if (bytes.length === 2 && (bytes[1] >= 64 || bytes[1] === 32)) bytes[1] &= 31;
    control.ariaPressed = "false";
  }
  if (socket?.readyState === WebSocket.OPEN) socket.send(bytes);
}

function press(key) {
  if (key === control) control.ariaPressed = control.ariaPressed !== "true";
  else send(new TextEncoder().encode(`0${KEYS[key.value]}`));
}

// The node names what it is about to show, and for a watcher that screen's size.
function shown(title, [width, height]) {
  const [, now, columns, rows] = /^loopkeeper (\S+)(?: (\d{1,4})x(\d{1,4}))?$/.exec(title) ?? [];
  if (!now) return;
  if (target.hub) {
    name = now === target.hub ? "" : now;
    history.replaceState(null, "", name ? `?${new URLSearchParams({ arg: name })}` : location.pathname);
    document.title = name ? `${name} · loopkeeper` : boardTitle;
  } else if (now !== name) {
    hangUp();
    return location.assign(`/nodes/${encodeURIComponent(target.node)}/terminal`);
  }
  if (columns) {
    whole = `${columns} × ${rows}`;
    frame.style.minWidth = `${Math.ceil(columns * width) + MARGIN}px`;
    frame.style.minHeight = `${Math.ceil((Number(rows) + 1) * height) + MARGIN}px`;
  }
  showLive();
}

async function scrollBack(wanted) {
  byId("scroll").ariaPressed = wanted;
  [screen.hidden, earlier.hidden] = [wanted, !wanted];
  if (!wanted) return;
  earlier.textContent = "Loading…";
  earlier.textContent = await fetch(path("earlier")).then((reply) => reply.text(), () => "The board did not answer.");
  earlier.scrollTop = earlier.scrollHeight;
  earlier.focus();
}

function aim() {
  const now = { ...(byId("target").firstElementChild?.dataset ?? { none: "This session has ended: it was deleted." }) };
  if (JSON.stringify(now) === JSON.stringify(target)) return;
  target = now;
  name = target.hub ? (new URLSearchParams(location.search).get("arg") ?? "") : target.name;
  hangUp();
  show(target.none ? "none" : "connecting", target.none ?? "Connecting…");
  if (!target.none) connect();
}

addEventListener("message", ({ source, data }) => {
  if (!socket || source !== frame?.contentWindow) return;
  while (taps.length && taps[0].tappedAt <= data.typedAt) press(taps.shift().key);
  if (data.input instanceof Uint8Array) {
    if (terminal.dataset.state !== "live") {
      showLive();
      if (steering) source.postMessage({ focus: true }, "*");
    }
    send(data.input);
  }
  if (typeof data.title === "string") shown(data.title, data.cell);
  if (data.leave) (document.querySelector("[aria-current]") ?? document.querySelector(".brand")).focus();
});

for (const key of document.querySelectorAll("#keys button")) {
  key.onpointerdown = (event) => event.preventDefault(); // or the phone's keyboard would close
  key.onclick = (event) => {
    if (terminal.dataset.state !== "live") return;
    const tappedAt = Date.now() - performance.now() + event.timeStamp;
    taps.push({ key, tappedAt });
    frame.contentWindow.postMessage({ tappedAt, focus: key === control }, "*");
  };
}
byId("reconnect").onclick = () => {
  show("connecting", "Connecting…");
  connect();
};
byId("scroll").onclick = () => scrollBack(earlier.hidden);
screen.addEventListener("wheel", (event) => {
  if (event.deltaY < -Math.abs(event.deltaX) && screen.scrollTop === 0 && !byId("scroll").hidden) scrollBack(true);
}, { passive: true });
// Safari lays its keyboard over the page, and does not make the page smaller.
visualViewport.onresize = () => {
  if (visualViewport.scale === 1) document.body.style.height = `${visualViewport.height}px`;
  if (terminal.dataset.state === "live") showLive();
};
document.addEventListener("updated", aim);
aim();
