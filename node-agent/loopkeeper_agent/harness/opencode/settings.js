// What we add to OpenCode's config. Whatever the user's own config sets stays.
import fs from "node:fs";
import { here, launch, readJson, replace } from "./files.js";

const ALLOWED = here("allowed.json"); // OpenCode forgets "always" when it ends, as it does when it is suspended

export function chosenModel() {
  const [providerID, ...name] = launch.model?.split("/") ?? [];
  return providerID ? { providerID, modelID: name.join("/") } : undefined;
}

export function allowFromNowOn(request) {
  const allowed = readJson(ALLOWED, {});
  for (const pattern of request.always) (allowed[request.permission] ??= {})[pattern] = "allow";
  replace(ALLOWED, JSON.stringify(allowed));
}

export function configure(config, workspace) {
  const { env } = process;
  const model = chosenModel();
  const provider = (name, more = {}) => ((config.provider ??= {})[name] ??= more);
  if (env.ANTHROPIC_BASE_URL) {
    // Claude Code's address has no /v1, and OpenCode's needs one.
    (provider("anthropic").options ??= {}).baseURL ??= `${env.ANTHROPIC_BASE_URL.replace(/(\/v1)?\/*$/, "")}/v1`;
  }
  if (model?.providerID === "local") {
    const options = { baseURL: env.OPENAI_BASE_URL, apiKey: env.OPENAI_API_KEY };
    provider("local", { npm: "@ai-sdk/openai-compatible", name: "Own server", options });
  }
  // So that a model which is newer than its catalogue works.
  if (["anthropic", "openai", "local"].includes(model?.providerID)) {
    (provider(model.providerID).models ??= {})[model.modelID] ??= {};
  }
  if (launch.model) config.model = launch.model;
  // With no key it would send the code to its makers' free models.
  if (model?.providerID !== "opencode" && !env.OPENCODE_API_KEY) (config.disabled_providers ??= []).push("opencode");
  config.share ??= "disabled";
  ((config.agent ??= {}).title ??= {}).disable = true; // it records no usage for a title

  const trusted = launch.permissions === "all";
  // Without the repository's config it would not read these either.
  const guides = trusted ? [] : ["AGENTS.md", "CLAUDE.md"].map((name) => `${workspace}/${name}`).filter(fs.existsSync);
  config.instructions = [...(config.instructions ?? []), ...guides.slice(0, 1), here("instructions.md")];
  const rules = trusted
    ? { external_directory: "allow", doom_loop: "allow", read: "allow" }
    : { bash: { "*": "ask" }, edit: { "*": "ask" }, webfetch: "ask" };
  for (const [tool, allowed] of Object.entries(readJson(ALLOWED, {}))) {
    rules[tool] = rules[tool] === "allow" ? "allow" : { ...(typeof rules[tool] === "object" ? rules[tool] : {}), ...allowed };
  }
  config.permission = { ...rules, ...config.permission };
}
