// An agent that takes its harness from MemoryHub and reports its runs, with `fetch` alone. It needs Node 18.11 or later.
import { randomUUID } from "node:crypto";
import { parseArgs } from "node:util";

const { MEMORYHUB_URL, MEMORYHUB_TOKEN, MEMORYHUB_PROJECT = "default", MODEL_API_KEY = "none" } = process.env;
// The body of any other kind is for reviewers, or is loaded on request.
const STANDING = ["system_prompt", "tool_guidance", "memory_notes", "guardrails", "skill", "knowledge"];

async function call(url, token, body) {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(120_000),
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

const hub = (path, body) => call(`${MEMORYHUB_URL}/api/v1/projects/${MEMORYHUB_PROJECT}/${path}`, MEMORYHUB_TOKEN, body);

// One pass, and only over what the component declares, so other braces and those in a value stay as they are.
function fill({ name, instructions, variables }, values) {
  const known = new Map(Object.entries(variables).map(([key, byDefault]) => [key, values.get(key) ?? byDefault]));
  for (const [key, value] of known) {
    if (value === null) throw new Error(`${name} needs a value for ${key}.`);
  }
  return instructions.replace(/\{\{ *([\p{L}\p{N}_]+) *\}\}/gu, (placeholder, key) => known.get(key) ?? placeholder);
}

async function answer(question, { skill, customer, model, "base-url": baseUrl }) {
  // One request gives the harness of one moment, so a release arrives whole. The subject keeps a canary's arm.
  const { components } = await hub(`harness/?${new URLSearchParams({ subject: customer })}`);
  if (!components.some((each) => each.name === skill)) throw new Error(`No version of ${skill} is being served.`);
  const texts = components.filter((each) => each.name === skill || (each.trigger === "always" && STANDING.includes(each.kind)));
  const settings = components.find((each) => each.kind === "model");

  const system = texts.map((each) => fill(each, new Map([["customer", customer]]))).join("\n\n");
  const messages = [{ role: "system", content: system }, { role: "user", content: question }];
  const request = { model, ...settings?.config, messages };
  const reply = (await call(`${baseUrl}/chat/completions`, MODEL_API_KEY, request)).choices[0].message;

  const id = randomUUID();
  // An exposure ties the run, and its outcome, to a version that this customer was given.
  const exposure = [...texts, ...(settings ? [settings] : [])].map((each) => each.exposure);
  const run = { id, subject: customer, model: request.model, exposure, messages: [...messages, { role: "assistant", content: reply.content }] };
  await hub("trajectories/", { trajectories: [run] });
  return { id, text: reply.content };
}

try {
  const { values, positionals: [question] } = parseArgs({
    allowPositionals: true,
    options: {
      skill: { type: "string", default: "shop-support" },
      customer: { type: "string", default: "customer-1" },
      "base-url": { type: "string", default: "http://127.0.0.1:8001/v1" },
      model: { type: "string", default: "SmolLM2-360M-Instruct" },
      helped: { type: "string" },
    },
  });
  if (!question || !MEMORYHUB_URL || !MEMORYHUB_TOKEN) throw new Error("Set MEMORYHUB_URL and MEMORYHUB_TOKEN, and ask a question.");
  if (![undefined, "yes", "no"].includes(values.helped)) throw new Error("--helped takes yes or no.");
  const { id, text } = await answer(question, values);
  console.log(text);
  // The outcome may come days later, from another process.
  if (values.helped) await hub("outcomes/", { outcomes: [{ trajectory: id, success: values.helped === "yes" }] });
  console.log(`Reported as run ${id}.`);
} catch (error) {
  console.error(error.cause ? `${error.message}: ${error.cause.message}` : error.message);
  process.exitCode = 1;
}
