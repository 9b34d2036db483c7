// Takes the adapter's offers, and tells it what OpenCode is doing.
import fs from "node:fs";
import { here, inbox, launch, note, now, replace, takeOffers } from "./files.js";
import { Questions } from "./questions.js";
import { chosenModel, configure } from "./settings.js";
import { messageId, Turns } from "./turns.js";

const LOOKED_BACK = 20; // messages, for one that was stored just before a kill
const OURS = "LOOPKEEPER_OPENCODE"; // an OpenCode that the agent runs has the same home, and must keep out

export default async function loopkeeper({ client, directory }) {
  const owner = `${process.pid} ${directory}`;
  if ((process.env[OURS] ??= owner) !== owner) return {};

  async function call(url, body = {}, method = "POST") {
    const sent = method === "POST" ? { body, headers: { "Content-Type": "application/json" } } : {};
    const { data, error, response } = await client._client.request({ method, url, ...sent });
    if (!response.ok) throw new Error(error?.data?.message ?? error?.message ?? `${url} gave ${response.status}`);
    return data;
  }

  const show = (text) => launch.headless && fs.writeSync(1, `${text.trimEnd()}\n`);
  const turns = new Turns(call, show);
  const questions = new Questions(call, directory);
  const since = now();
  let published, noted, stored, disposed;
  let underWay = 0;

  function publish() {
    const busy = turns.busy || underWay > 0;
    if (!turns.busy) questions.clear();
    if (turns.current !== noted) replace(inbox("conversation"), (noted = turns.current) ?? "");
    const state = JSON.stringify({ since, conversation: turns.current, busy, question: questions.first });
    if (state !== published && !disposed) replace(here("state.json"), (published = state));
  }

  const prompt = (session, parts, more) =>
    call(`/session/${session}/message`, { model: chosenModel(), agent: turns.agent, parts, ...more });

  // Whether it is new. One that was stored just before a kill may be missing from our log.
  async function isNew(session, id) {
    stored ??= (await call(`/session/${session}/message?limit=${LOOKED_BACK}`, null, "GET"))
      .filter(({ info }) => info.role === "user")
      .map(({ parts }) => messageId(parts[0]?.text));
    if (stored.includes(id)) turns.heard(session, id);
    return !stored.includes(id);
  }

  async function say({ id, text }) {
    turns.current ??= (await call("/session", { title: process.env.LOOPKEEPER_WORK_ITEM })).id;
    const session = turns.current;
    const turn = turns.begin(session);
    turns.expect(id);
    publish();
    try {
      if (!launch.headless) await call("/tui/select-session", { sessionID: session });
      if (turn.stopped || !(await isNew(session, id))) return void turns.end(session);
      const sent = Date.now();
      const { info } = await prompt(session, [{ type: "text", text }]);
      // It has joined a turn that was just ending, which never read it.
      if (info.role === "assistant" && info.time.created < sent && !turn.stopped) {
        await prompt(session, [{ type: "text", text: "Go on with the last message.", synthetic: true }]);
      }
      await turns.ended(session, turn);
    } catch (error) {
      await turns.ended(session, turn, { name: "Error", message: error.message });
    }
    return turn.error;
  }

  async function compact({ id }) {
    const session = turns.current;
    if (!session) return;
    const { model } = await call(`/session/${session}`, null, "GET");
    const using = chosenModel() ?? { providerID: model?.providerID, modelID: model?.id };
    await call(`/session/${session}/summarize`, using).catch(() => {});
    note(session, "heard", { id });
  }

  async function obey(offer) {
    if (offer.do === "interrupt") return turns.interrupt(() => questions.refuseAll());
    if (offer.do === "answer") return replace(inbox(`${offer.id}.verdict`), `${await questions.answer(offer)}`);
    underWay += 1;
    try {
      return await (offer.do === "compact" ? compact(offer) : say(offer));
    } finally {
      underWay -= 1;
    }
  }

  function look() {
    for (const offer of takeOffers(({ step }) => !step)) {
      obey(offer)
        .catch((error) => client.app.log({ body: { service: "loopkeeper", level: "error", message: `${error}` } }))
        .finally(publish);
    }
  }

  const watcher = fs.watch(inbox(), look);
  const timer = setInterval(look, 500); // for a file system that does not tell of changes
  // Not in this call: OpenCode answers no request until its plugins have loaded.
  setTimeout(async () => {
    if (!launch.headless) return publish();
    const failure = await obey(launch.headless).catch((error) => (show(`ERROR: ${error.message}`), error));
    process.exit(failure ? 1 : 0);
  });

  return {
    config: async (config) => configure(config, directory),
    event: async ({ event: { type, properties } }) => {
      if (type.endsWith(".delta")) return;
      turns.take(type, properties);
      questions.take(type, properties);
      publish();
    },
    dispose: async () => {
      disposed = true;
      turns.dispose();
      watcher.close();
      clearInterval(timer);
    },
    "shell.env": async (_, { env }) => void (env[OURS] = owner),
    "tool.execute.before": async ({ callID }, { args }) => questions.willRun(callID, args),
    "tool.execute.after": async ({ sessionID }) => {
      if (sessionID !== turns.current || turns.begin(sessionID).stopped) return;
      for (const { id, text } of takeOffers(({ step }) => step)) {
        turns.expect(id);
        if (await isNew(sessionID, id)) await prompt(sessionID, [{ type: "text", text }], { noReply: true });
      }
    },
  };
}
