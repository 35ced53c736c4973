import { Failure } from "../../util/errors.ts";
import { suggest } from "../../util/text.ts";
import type { ToolEffect } from "../effects.ts";
import { FileError } from "../sandbox/sandbox.ts";
import { undoAddedFiles, writeAddedFiles } from "./added-files.ts";
import { bash } from "./bash.ts";
import { cutText } from "./cut.ts";
import { editFile } from "./edit-file.ts";
import { globFiles } from "./glob-files.ts";
import { grepText } from "./grep-text.ts";
import { listFiles } from "./list-files.ts";
import { type Operation, type OperationResult, type SandboxAccess, type SideEffects, ToolError } from "./operation.ts";
import { fileVersion } from "./read-before-write.ts";
import { readFile } from "./read-file.ts";
import { webFetch } from "./web-fetch.ts";
import { writeFile } from "./write-file.ts";

const OPERATIONS: Operation[] = [
  readFile,
  fileVersion,
  writeFile,
  editFile,
  listFiles,
  globFiles,
  grepText,
  webFetch,
  bash,
  writeAddedFiles,
  undoAddedFiles,
];

function operationOf(effect: ToolEffect): Operation {
  const operation = OPERATIONS.find(({ name }) => name === effect.operation);
  if (operation) return operation;
  const names = OPERATIONS.map(({ name }) => name);
  throw new Failure(
    `A tool asked for the unknown operation "${effect.operation}". ${suggest(effect.operation, names)}`,
  );
}

/** What performing the effect can change in the sandbox. */
export function changes(effect: ToolEffect): SideEffects {
  return operationOf(effect).changes;
}

/** A tool's errors are returned, with `failed`. A `SandboxError` and an abort are thrown. */
export async function performOperation(effect: ToolEffect, access: SandboxAccess): Promise<OperationResult> {
  const operation = operationOf(effect);
  const { maxChars } = effect.args;
  if (typeof maxChars !== "number") {
    throw new Failure(`A tool asked for "${operation.name}" without maxChars. To run a command, call runCommand.`);
  }
  access.signal?.throwIfAborted();
  const result = await operation.perform({ ...effect.args, maxChars }, access).catch((error): OperationResult => {
    if (error instanceof ToolError || error instanceof FileError) return { text: error.message, failed: true };
    throw error;
  });
  // An aborted command looks like one that timed out, so throw rather than record a false timeout.
  access.signal?.throwIfAborted();
  return { ...result, text: cutText(result.text, maxChars) };
}
