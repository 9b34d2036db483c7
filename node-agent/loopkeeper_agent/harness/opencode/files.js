// The files that the plugin shares with the adapter.
import fs from "node:fs";
import path from "node:path";

export const here = (name) => path.join(import.meta.dirname, name);
export const inbox = (name = "") => path.join(import.meta.dirname, "../inbox", name);
export const now = () => Date.now() / 1000;

export function readJson(file, otherwise) {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8"));
  } catch {
    return otherwise;
  }
}

export function replace(file, text) {
  const draft = path.join(path.dirname(file), `.${path.basename(file)}.new`);
  fs.writeFileSync(draft, text);
  fs.renameSync(draft, file);
}

export const logOf = (conversation) => here(`conversations/${conversation}.jsonl`);

export function note(conversation, is, more) {
  // A line break first, in case a power cut left half a line.
  fs.appendFileSync(logOf(conversation), `\n${JSON.stringify({ is, at: now(), ...more })}\n`);
}

// The adapter takes an offer back by renaming it too, so only one of us gets it.
export function* takeOffers(wanted) {
  for (const name of fs.readdirSync(inbox()).filter((each) => each.endsWith(".offered"))) {
    const id = name.replace(".offered", "");
    const seen = readJson(inbox(name));
    if (!seen || !wanted(seen)) continue;
    try {
      fs.renameSync(inbox(name), inbox(`${id}.taken`));
    } catch {
      continue;
    }
    yield { ...readJson(inbox(`${id}.taken`), seen), id };
  }
}

export const launch = readJson(here("launch.json"));
