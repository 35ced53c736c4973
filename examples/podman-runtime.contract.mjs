// Checks the back end against the sandbox contract: [IMAGE=NAME] node podman-runtime.contract.mjs
import { after, test } from "node:test";
import { sandboxContract } from "harness-ablation/harness";

const image = process.env.IMAGE ?? "docker.io/library/debian:12";
sandboxContract({ kind: "./podman-runtime.ts", image }, { test, after }, import.meta.dirname);
