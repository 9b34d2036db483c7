// The questions that are open. OpenCode itself decides whose answer was first, ours or the terminal's.
import { spawnSync } from "node:child_process";
import { here, launch, now } from "./files.js";
import { allowFromNowOn } from "./settings.js";

const JUDGE = `
import json, pathlib, sys
sys.path.insert(0, sys.argv[1])
from own_work import OwnWork
asked = json.load(sys.stdin)
work = OwnWork(pathlib.Path.cwd(), asked["branch"])
files = asked["files"] and all(map(work.covers_file, asked["files"]))
sys.exit(not (files or asked["command"] and work.covers_script(asked["command"], asked["directory"])))
`;

export class Questions {
  #open = new Map(); // by OpenCode's id, oldest first
  #directories = new Map(); // of the commands under way, by call
  #call;
  #workspace;

  constructor(call, workspace) {
    this.#call = call;
    this.#workspace = workspace;
  }

  get first() {
    const [question] = this.#open.values();
    return question && { ...question, key: `${question.request.id} ${question.part}`, answers: undefined };
  }

  willRun(call, input) {
    if (input?.workdir) this.#directories.set(call, input.workdir);
  }

  clear() {
    this.#open.clear();
    this.#directories.clear();
  }

  take(type, about) {
    if (type === "permission.asked" || type === "question.asked") {
      const directory = this.#directories.get(about.tool?.callID);
      if (about.permission && this.#needsNobody(about, directory)) {
        this.#call(`/permission/${about.id}/reply`, { reply: "once" }).catch(() => {});
      } else this.#open.set(about.id, { at: now(), request: about, part: 0, directory, answers: [] });
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
      const question = this.#open.get(about.requestID);
      if (question && about.reply === "always") allowFromNowOn(question.request);
      this.#open.delete(about.requestID);
    }
  }

  // Whether it counted.
  async answer({ key, allow, always, text }) {
    if (key !== this.first?.key) return false;
    const [question] = this.#open.values();
    const { id, questions } = question.request;
    // A refusal with no words would end the turn.
    const refusal = `The user said no.${text ? ` Their reason: ${text}` : ""}`;
    if (!questions) {
      const reply = allow ? { reply: always ? "always" : "once" } : { reply: "reject", message: refusal };
      return this.#counts(`/permission/${id}/reply`, reply);
    }
    question.answers.push([allow ? text : refusal]);
    if (allow && question.answers.length < questions.length) {
      question.part += 1;
      return true;
    }
    return this.#counts(`/question/${id}/reply`, { answers: question.answers });
  }

  // An abort alone would leave their dialogs on the screen.
  async refuseAll() {
    const refuse = ({ request: { id, questions } }) =>
      this.#counts(questions ? `/question/${id}/reject` : `/permission/${id}/reply`, { reply: "reject" });
    await Promise.all([...this.#open.values()].map(refuse));
  }

  #counts(url, body) {
    return this.#call(url, body).then(
      () => true,
      () => false,
    );
  }

  #needsNobody(request, directory) {
    if (launch.permissions !== "edits") return launch.permissions === "all";
    const { command, files = [] } = request.metadata ?? {};
    const edited = [...request.patterns, ...files.map((file) => file.movePath).filter(Boolean)];
    const asked = {
      branch: launch.branch,
      files: request.permission === "edit" ? edited : [],
      command: request.permission === "bash" ? command : "",
      directory: directory ?? this.#workspace,
    };
    const how = { input: JSON.stringify(asked), cwd: this.#workspace, timeout: 10000 };
    return spawnSync(launch.python, ["-IBS", "-c", JUDGE, here("")], how).status === 0;
  }
}
