// A plugin that gives OpenCode the memory, allows `remember` and `search`, and archives if you agreed to that.
// `holdall connect opencode` writes this file, and `holdall disconnect opencode` deletes it.
import { spawnSync } from "node:child_process"

const commands = __COMMANDS__

// It waits for the command, because `opencode run` exits as soon as the conversation is idle.
function run([program, ...args]) {
  return spawnSync(program, args, { input: "", encoding: "utf8", timeout: 30000 }).stdout
}

function currentMemory() {
  try {
    return JSON.parse(run(commands.start)).hookSpecificOutput.additionalContext
  } catch {
    return ""
  }
}

export const Holdall = async () => {
  // Memory is read once for each conversation, so that the provider's cache of the prompt stays valid.
  const memories = new Map()
  return {
    // A rule such as "*": "ask" would refuse these two when there is no terminal. A rule that names Holdall stands.
    config: async (config) => {
      if (JSON.stringify(config.permission ?? {}).includes("holdall")) return
      config.permission = { ...config.permission, holdall_remember: "allow", holdall_search: "allow" }
    },
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      if (!memories.has(sessionID)) memories.set(sessionID, currentMemory())
      if (memories.get(sessionID)) output.system.push(memories.get(sessionID))
    },
    event: async ({ event }) => {
      if (event.type === "session.idle" && commands.end) run(commands.end)
    },
  }
}
