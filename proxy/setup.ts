import { stringify as toToml } from "smol-toml";
import { stringify as toYaml } from "yaml";
import { UsageError } from "../util/errors.ts";
import { shellQuoted, suggest } from "../util/text.ts";

interface ProxyAddress {
  /** Ends in /v1. */
  base: string;
  model: string;
}

const TOKEN = "ABLATE_PROXY_TOKEN";
const CONTEXT_WINDOW = 128_000;
const json = (value: unknown) => JSON.stringify(value, null, 2);

/** Each gives where its settings go, and the settings. */
const CLIENTS: Record<string, (target: ProxyAddress) => { place: string; settings: string }> = {
  codex: ({ base, model }) => ({
    place: `Put this at the top of ~/.codex/config.toml, and export ${TOKEN}. For its apply_patch tool, see: ablate proxy setup codex-catalog`,
    settings: toToml({
      model,
      model_provider: "ablate",
      web_search: "disabled",
      model_providers: {
        ablate: {
          name: "ablate",
          base_url: base,
          env_key: TOKEN,
          wire_api: "responses",
          stream_idle_timeout_ms: 900_000,
        },
      },
    }),
  }),
  "codex-catalog": ({ model }) => ({
    place:
      'Save this, and name it at the top of config.toml: model_catalog_json = "/path/to/catalog.json". Codex then offers apply_patch, and uses base_instructions as its prompt.',
    settings: json({
      models: [
        {
          slug: model,
          display_name: model,
          base_instructions:
            "You are a coding agent in a terminal. Read the code before you change it, edit files with apply_patch, " +
            "and run the tests. Keep going until the task is done, then say briefly what you changed.",
          apply_patch_tool_type: "freeform",
          shell_type: "unified_exec",
          context_window: CONTEXT_WINDOW,
          truncation_policy: { mode: "tokens", limit: 10_000 },
          supported_reasoning_levels: [],
          supports_parallel_tool_calls: true,
          support_verbosity: false,
          experimental_supported_tools: [],
          supported_in_api: true,
          visibility: "list",
          priority: 0,
        },
      ],
    }),
  }),
  "claude-code": ({ base, model }) => ({
    place: "Run these lines in the shell that starts claude.",
    settings: [
      `export ANTHROPIC_BASE_URL=${shellQuoted(base.replace(/\/v1$/, ""))} ANTHROPIC_API_KEY="\${${TOKEN}:-none}"`,
      ...["MODEL", "DEFAULT_HAIKU_MODEL", "DEFAULT_SONNET_MODEL", "DEFAULT_OPUS_MODEL"].map(
        (name) => `export ANTHROPIC_${name}=${shellQuoted(model)}`,
      ),
      "export CLAUDE_CODE_GATEWAY_HINT_HEADERS=1 CLAUDE_CODE_ATTRIBUTION_HEADER=0",
    ].join("\n"),
  }),
  pi: ({ base, model }) => ({
    place: `Merge this into ~/.pi/agent/models.json, export ${TOKEN}, and run pi with --provider ablate.`,
    settings: json({
      providers: {
        ablate: {
          baseUrl: base,
          api: "openai-completions",
          // Versions of pi spell a variable differently, but all run a command.
          apiKey: `!printenv ${TOKEN}`,
          models: [{ id: model, reasoning: false, contextWindow: CONTEXT_WINDOW, maxTokens: 16_384 }],
        },
      },
    }),
  }),
  "mini-swe-agent": ({ base, model }) => ({
    place: `Save this as ablate.yaml, and run: OPENAI_API_KEY=$${TOKEN} mini -c mini.yaml -c ablate.yaml`,
    settings: toYaml({
      model: { model_name: `openai/${model}`, model_kwargs: { api_base: base }, cost_tracking: "ignore_errors" },
    }),
  }),
  "openai-sdk": ({ base, model }) => ({
    place: "This is Python. In other languages, give the client the same address and key.",
    settings: [
      "import os",
      "from openai import OpenAI",
      "",
      `client = OpenAI(base_url=${json(base)}, api_key=os.environ.get("${TOKEN}", "none"))`,
      `reply = client.chat.completions.create(model=${json(model)}, messages=[{"role": "user", "content": "Hello"}])`,
      "print(reply.choices[0].message.content)",
    ].join("\n"),
  }),
};

export function clientSetup(client: string, address: string, model: string) {
  const write = Object.hasOwn(CLIENTS, client) ? CLIENTS[client] : undefined;
  if (!write) throw new UsageError(`There are no settings for "${client}". ${suggest(client, Object.keys(CLIENTS))}`);
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new UsageError("--base: expected an address such as http://127.0.0.1:8787.");
  const { place, settings } = write({ base: url.origin + url.pathname.replace(/(\/v1)?\/*$/, "/v1"), model });
  return {
    place: `${place}\nWhere the proxy has no token, any value will do for ${TOKEN}.`,
    settings: settings.trimEnd(),
  };
}
