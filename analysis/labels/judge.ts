import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { refuseNewerFormat, replaceFile } from "../../experiments/journal/folder.ts";
import { FORMAT_VERSION } from "../../experiments/journal/manifest.ts";
import type { Spend } from "../../experiments/journal/run.ts";
import { addCosts } from "../../harness/models/prices.ts";
import { digest, parseJson } from "../../util/json.ts";
import type { Label, Labeller, Subject } from "./labeller.ts";
import { failureQuestion, type JudgeQuestion, labelQuestions, unitIds } from "./questions.ts";

/** `id` hashes everything about the model that can change an answer. */
const headerSchema = z.object({ version: z.number(), name: z.string(), id: z.string().regex(/^\w+$/) });

/** One paid call. It has no `answer` where the reply could not be read. */
const entrySchema = z.object({
  question: z.string(),
  answer: z.array(z.string()).optional(),
  inputTokens: z.number(),
  outputTokens: z.number(),
  costUsd: z.number().nullable(),
});

type CacheEntry = z.output<typeof entrySchema>;

const headerPath = (dir: string) => join(dir, "labels", "judge.json");

/** A model's answers about a run, as they are kept in its folder. It calls nothing: `askJudge` fills it. */
export class Judge implements Labeller {
  readonly name: string;
  /** What all of its answers have cost. */
  readonly spent: Spend = { calls: 0, inputTokens: 0, outputTokens: 0, costUsd: 0 };
  readonly #dir: string;
  readonly #id: string;
  readonly #file: string;
  readonly #answers = new Map<string, string[]>();
  #endsMidLine: boolean;

  constructor(dir: string, name: string, id: string) {
    this.name = name;
    this.#dir = dir;
    this.#id = id;
    this.#file = join(dir, "labels", `${id}.jsonl`);
    const lines = existsSync(this.#file) ? readFileSync(this.#file, "utf8").split("\n") : [];
    this.#endsMidLine = Boolean(lines.at(-1));
    // A line that a crash cut short is skipped, so its question is asked again.
    for (const line of lines) {
      const entry = entrySchema.safeParse(parseJson(line)).data;
      if (entry) this.#count(entry);
    }
  }

  answer({ prompt }: JudgeQuestion): string[] | undefined {
    return this.#answers.get(digest(prompt));
  }

  label(subject: Subject): Label[][] | undefined {
    const answers = labelQuestions(subject).map((question) => this.answer(question));
    if (answers.includes(undefined)) return undefined;
    const labels = answers.flat() as Label[];
    return unitIds(subject).map((ids) => labels.splice(0, ids.length));
  }

  refine(subject: Subject) {
    return this.answer(failureQuestion(subject))?.[0] as "patch" | "verification" | undefined;
  }

  record({ prompt }: JudgeQuestion, call: Omit<CacheEntry, "question">): void {
    const entry = { question: digest(prompt), ...call };
    mkdirSync(dirname(this.#file), { recursive: true });
    appendFileSync(this.#file, `${this.#endsMidLine ? "\n" : ""}${JSON.stringify(entry)}\n`);
    this.#endsMidLine = false;
    this.#count(entry);
  }

  /** Makes this the judge that `storedJudge` gives, once it has answered something. */
  makeDefault(): void {
    if (this.#answers.size === 0) return;
    replaceFile(headerPath(this.#dir), JSON.stringify({ version: FORMAT_VERSION, name: this.name, id: this.#id }));
  }

  #count({ question, answer, inputTokens, outputTokens, costUsd }: CacheEntry): void {
    if (answer) this.#answers.set(question, answer);
    this.spent.calls++;
    this.spent.inputTokens += inputTokens;
    this.spent.outputTokens += outputTokens;
    this.spent.costUsd = addCosts(this.spent.costUsd, costUsd);
  }
}

/** The judge that last labelled this run, if any did. */
export function storedJudge(dir: string): Judge | undefined {
  const file = headerPath(dir);
  const header = existsSync(file) && headerSchema.safeParse(parseJson(readFileSync(file, "utf8"))).data;
  if (!header) return undefined;
  refuseNewerFormat(file, header.version);
  return new Judge(dir, header.name, header.id);
}
