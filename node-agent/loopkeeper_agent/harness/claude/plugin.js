// Runs inside Claude Code, as the hooks module of the plugin that plugin.py writes. It shares files with the agent.
//
// A shell hook would not do: it learns neither the cost nor that somebody has said yes at the terminal.

const STOPPED = "The user has stopped this work."

const undecided = new Map() // the tool calls that need an answer, by id, oldest first
let meter // as `Meter` in plugin.py has it
let sampled // the program's own total, which starts again with a resume or /clear
let metering = Promise.resolve()

const shared = ($, name) => `${$.plugin.root}/../exchange/${name}`
const isStopped = ($) => $.fs.exists(shared($, "stopped"))

function count(total, usage) {
  total.input = (total.input ?? 0) + usage.input_tokens + usage.cache_creation_input_tokens
  total.cached = (total.cached ?? 0) + usage.cache_read_input_tokens
  total.output = (total.output ?? 0) + usage.output_tokens
}

async function sample($, { usage, ...news }) {
  const before = JSON.stringify(meter)
  meter ??= await $.fs.read(shared($, "meter.json")).then(JSON.parse).catch(() => ({ priced: {}, unpriced: {} }))
  const conversation = await $.session.id()
  const { cost } = await $.session.usage()
  // For a model that it does not know, the program uses another one's price.
  if (cost.hasUnknownPrice) {
    if (usage) count((meter.unpriced[usage.model] ??= {}), usage)
  } else {
    if (usage) count(meter.priced, usage)
    const more = sampled?.conversation === conversation ? Math.max(cost.usd - sampled.usd, 0) : 0
    meter.priced.cost = (meter.priced.cost ?? 0) + more
  }
  sampled = { conversation, usd: cost.usd }
  const after = JSON.stringify(Object.assign(meter, news))
  if (after === before) return
  await $.fs.write(shared($, ".meter"), after)
  await $.fs.rename(shared($, ".meter"), shared($, "meter.json"))
}

// One at a time, since subagents run side by side.
function measure($, news = {}) {
  metering = metering.catch(() => {}).then(() => sample($, news))
  return metering
}

function decided(id) {
  undecided.get(id)?.end()
  undecided.delete(id)
}

// What a command prints, or nothing if the call is decided first. Only time spent on `$` is free of a hook's limit.
async function outputBefore($, call, request) {
  const child = $.process.spawn(request)
  const output = async () => {
    let text = ""
    for await (const piece of child) if (piece.stream === "stdout") text += piece.text
    return text
  }
  try {
    return await Promise.race([output().catch(() => ""), call.ended])
  } finally {
    child.return().catch(() => {})
  }
}

async function ask($, call, event) {
  const file = shared($, `${Date.now()}-${crypto.randomUUID()}`)
  // The dialog of a subagent in the background opens only when this hook has returned.
  if (call.agentId) $.ui.status(`A subagent asks to use ${call.tool}. Type /question to answer here.`)
  try {
    const argv = ["sh", `${$.plugin.root}/question.sh`, "ask", file]
    return await outputBefore($, call, { argv, input: JSON.stringify(event) })
  } finally {
    await $.fs.remove(`${file}.asked`).catch(() => {})
    call.asking = false
    if (call.agentId && ![...undecided.values()].some((other) => other.agentId && other.asking)) $.ui.status(undefined)
  }
}

// The rules of `permissions: edits` cannot see which branch `git push` means, or where gh is pointed.
async function leavesOwnBranch($, command) {
  if (!/\bgit\s+push\b|\bgh\s/.test(command)) return false
  const branch = await $.env.get("LOOPKEEPER_OWN_BRANCH")
  if (!branch) return false
  const head = await $.process.run(["git", "symbolic-ref", "--short", "--quiet", "HEAD"])
  const named = [...command.matchAll(/\s(?:--head[= ]|-H) *['"]?([^\s'"]*)/g)].map((found) => found[1])
  const elsewhere = /\bgit\s+(checkout|switch)\b|\bgh\s[^]*\s(-R|--repo)/.test(command)
  return elsewhere || [head.stdout.trim(), ...named].some((name) => name !== branch)
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    await measure($)
    if (e.isInteractive) {
      await $.command.register({ name: "question", description: "Answer a subagent's question here", immediate: true })
    } else {
      await $.fs.write(shared($, "loaded"), "")
    }
    return next(e)
  })

  on("prompt.submit", async ($, e, next) => {
    if (!(await isStopped($))) return next(e)
    // The end of a background command, a timer or a usage limit would start the work again.
    if (!["composer", "sdk"].includes(e.origin.kind)) return { drop: STOPPED }
    await $.fs.remove(shared($, "stopped"))
    return next(e)
  })

  on("turn.step", async function* ($, e, next) {
    // Escape does not reach a subagent in the background.
    if (await isStopped($)) {
      await measure($, { stoppedAt: Date.now() / 1000 })
      yield { kind: "text", index: 0, text: STOPPED }
      return { turnId: e.turnId, index: e.index, answer: STOPPED, toolUses: [], stopReason: "end_turn", usage: null }
    }
    await measure($)
    const response = yield* next(e)
    await measure($, { usage: response.usage })
    return response
  })

  on("turn.complete", async ($, e, next) => {
    await measure($, e.isAborted && !e.agentId ? { stoppedAt: Date.now() / 1000 } : {})
    return next(e)
  })

  on("session.compact", async ($, e, next) => {
    await measure($)
    const result = await next(e)
    await measure($)
    return result
  })

  on("tool.call", async ($, e, next) => {
    if (await isStopped($)) return { deny: STOPPED }
    try {
      return await next(e)
    } finally {
      decided(e.tool_use_id)
    }
  })

  on("tool.check", async ($, e, next) => {
    let verdict = await next(e)
    if (verdict.decision === "allow" && e.tool === "Bash" && (await leavesOwnBranch($, e.input.command))) {
      verdict = { decision: "ask", reason: "This may reach beyond the session's own branch." }
    }
    if (verdict.decision === "ask") {
      const { promise, resolve } = Promise.withResolvers()
      undecided.set(e.tool_use_id, { ...e, ended: promise, end: resolve })
    }
    return verdict
  })

  on("tool.run", ($, e, next) => {
    decided(e.tool_use_id)
    return next(e)
  })

  on("classic.PermissionRequest", async ($, e, next) => {
    const others = await next(e)
    // The event does not name its call.
    const alike = [...undecided.values()].filter((c) => !c.seen && c.tool === e.tool_name && c.agentId === e.agent_id)
    const call = alike.find((c) => JSON.stringify(c.input) === JSON.stringify(e.tool_input)) ?? alike[0]
    if (!call || others?.decision) return others
    call.seen = call.asking = true
    const decision = await ask($, call, e)
    return decision ? { decision: JSON.parse(decision) } : others
  })

  on("command.run", { command: "question" }, () => {
    const call = [...undecided.values()].find((c) => c.agentId && c.asking)
    call?.end()
    return call ? {} : { text: "No subagent is asking anything." }
  })
}
