import { dirname } from "node:path";
import type { Run } from "../../experiments/journal/run.ts";
import { Budget } from "../../harness/models/budget.ts";
import { callWhenReady } from "../../harness/models/endpoint.ts";
import { inputTokens } from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import { openNamedModel } from "../../harness/models/named.ts";
import { billedCost } from "../../harness/models/prices.ts";
import { modelIdentity } from "../../harness/models/settings.ts";
import { messageOf } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { Judge } from "./judge.ts";
import { failureStageOf } from "./localization.ts";
import { failureQuestion, type JudgeQuestion, labelQuestions, readAnswer } from "./questions.ts";
import { subjectsOf } from "./subjects.ts";

const CONCURRENCY = 16;
const ATTEMPTS = 2;
/** Stops early on a model that cannot follow the format, and so avoids paying it for a whole run. */
const MAX_FAILURES_IN_A_ROW = 20;

export interface JudgeOptions {
  /** A YAML file with a `models` block, such as the grid, and a key of that block. */
  models: string;
  judge: string;
  budgetUsd?: number;
  maxWaitSeconds?: number;
  onProgress?: (judge: Judge) => void;
}

export interface JudgeResult {
  judge: Judge;
  /** The calls made this time. */
  calls: number;
  /** Why some questions are still open. Asking again continues from there. */
  problem?: string;
}

function* openQuestions(run: Run, judge: Judge): Generator<JudgeQuestion> {
  const seen = new Set<string>();
  for (const { row, subject } of subjectsOf(run)) {
    const failed = subject.kind === "repair" && row.resolved === false;
    const unclear = failed && failureStageOf(subject.trajectory, []) === "patch_or_verification";
    for (const question of [...labelQuestions(subject), ...(unclear ? [failureQuestion(subject)] : [])]) {
      const key = digest(question.prompt);
      if (!seen.has(key) && !judge.answer(question)) yield question;
      seen.add(key);
    }
  }
}

/** Asks a model every question about the run that it has not yet answered. Each answer is stored as it arrives. */
export async function askJudge(run: Run, options: JudgeOptions): Promise<JudgeResult> {
  const { models: file, judge: name, budgetUsd, maxWaitSeconds } = options;
  const budget = budgetUsd === undefined ? undefined : new Budget(budgetUsd);
  const { endpoint, settings } = await openNamedModel(file, name, "judge", { budget, maxWaitSeconds });
  const judge = new Judge(run.dir, name, digest(modelIdentity(name, settings, dirname(file))));
  const callsBefore = judge.spent.calls;
  let problem: string | undefined;
  let failuresInARow = 0;

  /** Why the question is still open, if it is. */
  const ask = async (question: JudgeQuestion): Promise<string | undefined> => {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const text = attempt === 0 ? question.prompt : `${question.prompt}\nWrite the JSON object and nothing else.`;
      const { reply, day } = await callWhenReady(endpoint, {
        messages: [{ role: "user", text }],
        tools: [],
        temperature: 0,
      });
      const { usage, message } = reply;
      const answer = readAnswer(question, message.text);
      const costUsd = billedCost({ usage, day }, settings.price);
      judge.record(question, { answer, inputTokens: inputTokens(usage), outputTokens: usage.output, costUsd });
      options.onProgress?.(judge);
      if (answer) return undefined;
    }
    return "some replies were not a JSON object with a valid label for each id";
  };

  // The workers share one generator, so one that leaves its loop ends it for all.
  const questions = openQuestions(run, judge);
  const work = async () => {
    for (const question of questions) {
      const failure = await ask(question).catch((error) => {
        if (error instanceof ModelError && error.kind === "overflow") return error.message;
        throw error;
      });
      problem ??= failure;
      failuresInARow = failure ? failuresInARow + 1 : 0;
      if (failuresInARow >= MAX_FAILURES_IN_A_ROW) return;
    }
  };
  const workers = await Promise.allSettled(Array.from({ length: settings.max_concurrency ?? CONCURRENCY }, work));
  const stopped = workers.find((worker) => worker.status === "rejected");
  judge.makeDefault();
  return { judge, calls: judge.spent.calls - callsBefore, problem: stopped ? messageOf(stopped.reason) : problem };
}
