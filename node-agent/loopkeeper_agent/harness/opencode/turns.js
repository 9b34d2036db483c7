// Follows the turns of the conversations, and writes down how each ended and what it used.
import fs from "node:fs";
import { launch, logOf, note, now } from "./files.js";

const RETRIES = 2; // then the node agent takes over, which can suspend the session and tell a person
const LONGEST_WAIT = 15; // seconds
const LAST_EVENTS = 1000; // milliseconds for which they may trail the answer to a request
const SHUTS_DOWN_IN = 3; // seconds

export const messageId = (text) => text?.match(/^\[loopkeeper message (\w+)\]/)?.[1];

export class Turns {
  current = launch.conversation; // the conversation that was spoken in last
  agent = launch.agent ?? undefined;
  #running = new Map(); // by conversation
  #parents = new Map(); // of subagents' conversations
  #messages = new Map(); // who wrote each, for as long as a turn runs
  #spoken = new Set(); // the conversations with input that no ended turn has had
  #expected = new Set(); // the ids of our messages that are being stored
  #brokenOff; // the last turn, if it ended with no answer and not because we stopped it
  #disposed = false;
  #call;
  #show;

  constructor(call, show) {
    this.#call = call;
    this.#show = show;
  }

  get busy() {
    return this.#running.size > 0;
  }

  isMain(id) {
    return !this.#parents.has(id);
  }

  // Before a message is stored, so that a kill leaves the turn open in the log.
  begin(id) {
    if (!this.#running.has(id)) {
      this.#running.set(id, { begun: now(), key: crypto.randomUUID(), messages: [], words: "" });
      note(id, "begun");
    }
    return this.#running.get(id);
  }

  end(id, error) {
    const turn = this.#running.get(id);
    if (!turn || this.#disposed) return;
    this.#running.delete(id);
    turn.error ??= error;
    const { answer, stopped, ...record } = turn;
    const spoken = this.#spoken.delete(id) || turn.error?.name === "Error";
    note(id, spoken ? "ended" : "over", spoken ? record : {}); // a compaction by itself is no turn
    const unanswered = turn.error ? turn.error.name === "MessageAbortedError" : !turn.words;
    this.#brokenOff = spoken && unanswered && !stopped ? { id, at: now() } : undefined;
    if (!this.busy) this.#messages.clear();
    if (turn.error && spoken) this.#show(`ERROR: ${turn.error.message ?? turn.error.name}`);
  }

  // When its terminal hangs up, OpenCode aborts the turn as a person would, and then shuts down. That turn is still open.
  dispose() {
    this.#disposed = true;
    if (this.#brokenOff && now() < this.#brokenOff.at + SHUTS_DOWN_IN) note(this.#brokenOff.id, "begun");
  }

  // Waits for the event that ends it.
  async ended(id, turn, error) {
    for (let waited = 0; this.#running.get(id) === turn && waited < LAST_EVENTS; waited += 5) {
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
    if (this.#running.get(id) === turn) this.end(id, error);
  }

  expect(message) {
    this.#expected.add(message);
  }

  heard(id, message) {
    if (!this.#expected.delete(message)) return;
    this.begin(id).messages.push(message);
    note(id, "heard", { id: message });
  }

  async interrupt(first = async () => {}) {
    for (const turn of this.#running.values()) {
      turn.stopped = true;
      turn.error ??= { name: "MessageAbortedError" };
    }
    const running = [...this.#running.keys()];
    await first();
    await Promise.all(running.map((id) => this.#call(`/session/${id}/abort`)));
  }

  take(type, about) {
    const id = about.sessionID;
    const turn = this.#running.get(id);
    if (/^session.(created|updated)$/.test(type) && about.info.parentID) this.#parents.set(id, about.info.parentID);
    else if (type === "session.deleted") this.#deleted(about.info.id);
    else if (type === "message.updated") this.#messages.set(about.info.id, about.info);
    else if (type === "message.part.updated") this.#part(about.part);
    else if (type === "session.error" && turn) {
      const { name, data } = about.error;
      if (!turn.stopped) turn.error = { name, message: data?.message, status: data?.statusCode };
    } else if (type === "session.status") this.#status(id, about.status);
  }

  #root(id) {
    return this.#parents.has(id) ? this.#root(this.#parents.get(id)) : id;
  }

  #deleted(id) {
    fs.rmSync(logOf(id), { force: true });
    if (id === this.current) this.current = null;
  }

  #status(id, status) {
    const turn = this.#running.get(this.#root(id));
    if (status.type === "retry" && turn && !turn.stopped) {
      const resets = status.next / 1000 > now() + LONGEST_WAIT ? status.next / 1000 : undefined;
      if (resets || status.attempt > RETRIES) {
        turn.error = { name: "GaveUp", message: status.message, resets };
        this.interrupt();
      }
    } else if (this.isMain(id) && status.type === "busy") this.begin(id);
    else if (this.isMain(id) && status.type === "idle") this.end(id);
  }

  #part(part) {
    const root = this.#root(part.sessionID);
    const message = this.#messages.get(part.messageID) ?? {};
    const turn = root === part.sessionID ? this.#running.get(root) : undefined;
    if (part.type === "step-finish") {
      note(root, "step", { model: message.modelID ?? "unknown", tokens: part.tokens, cost: part.cost });
      if (turn && !turn.stopped && !message.summary) delete turn.error; // as after it has compacted by itself
    } else if (part.type === "tool" && ["completed", "error"].includes(part.state.status) && !part.state.time?.compacted) {
      const { input, output, error } = part.state;
      if (this.busy) note(root, "progress");
      this.#show(`${input.command ? `$ ${input.command}` : `${part.tool} ${input.filePath ?? ""}`}\n${output ?? error}`);
    } else if (part.type === "text" && message.role === "user" && root === part.sessionID && !part.synthetic) {
      this.current = root;
      this.agent = message.agent;
      this.#spoken.add(root);
      this.heard(root, messageId(part.text));
    } else if (part.type === "text" && message.role === "assistant" && turn && !message.summary && part.time?.end) {
      turn.words = turn.answer === part.messageID ? `${turn.words}\n\n${part.text}` : part.text;
      turn.answer = part.messageID;
      this.#show(part.text);
    } else if (part.type === "step-start" && turn && !message.summary) turn.words = "";
  }
}
