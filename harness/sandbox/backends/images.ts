import { existsSync } from "node:fs";
import { basename } from "node:path";
import pLimit from "p-limit";
import { sleep } from "../../../util/abort.ts";
import { messageOf } from "../../../util/errors.ts";
import { SharedResources } from "../../../util/shared.ts";
import type { BackendContext, ImageConfig } from "../backend.ts";
import { type EnvironmentSpec, SandboxError } from "../sandbox.ts";
import { ImageCache, type ImageDisk, type ImageRecord } from "./image-cache.ts";

const FETCHES_AT_ONCE = 4;
const LONGEST_PAUSE_SECONDS = 120;
const RATE_LIMIT = /too ?many ?requests/i;
/** A build's log may hold a rate limit that one of its own commands met. These are the engines' words about `FROM`. */
const BASE_IMAGE_RATE_LIMIT =
  /toomanyrequests|(resolve source metadata|creating build container|failed to copy).*too many requests/i;
const REGISTRY_OUTAGE =
  /\b50[0234] [a-z]|timeout|connection (reset|refused)|no such host|network is unreachable|temporary failure|unexpected EOF/i;

export type ImageSource = NonNullable<EnvironmentSpec["image"]>;

export interface ContainerImage {
  name: string;
  id: string;
  platform: string;
  config: ImageConfig;
  /** What the engine is told to run. */
  reference: string;
}

export interface Deadline {
  seconds: number;
  signal: AbortSignal;
}

/** Where an engine keeps its images. */
export interface ImageStore extends ImageDisk {
  /** The name that the image gets if we make it, and whether a later run may use it. One from a local archive may not. */
  target(source: ImageSource): { reference: string; reusable: boolean };
  /** The image, if it is there. Unless it was `justMade`, one that is out of date counts as absent. */
  find(source: ImageSource, options?: { justMade: boolean }): Promise<ContainerImage | undefined>;
  fetch(source: ImageSource, deadline: Deadline): Promise<void>;
  layers(image: ContainerImage): Promise<ImageRecord["layers"]>;
}

export interface ImageLease {
  image: ContainerImage;
  /** Fetches the image again if someone has removed it. Resolves to whether it did. */
  recover(): Promise<boolean>;
  release(): Promise<void>;
}

interface HeldImage {
  image: ContainerImage;
  reference: string;
  recover(): Promise<boolean>;
}

/** Pulls or builds each image once, however many tasks ask for it, and waits out a registry's rate limit. */
export class Images {
  readonly #store: ImageStore;
  readonly #cache: ImageCache;
  readonly #defaultSource: ImageSource;
  readonly #notify: (text: string) => void;
  readonly #held = new SharedResources<HeldImage>(({ reference }) => this.#cache.release(reference));
  readonly #inTurn = pLimit(FETCHES_AT_ONCE);
  /** Without one, a command that used no cached image leaves alone what a larger limit has kept. */
  readonly #hasOwnLimit: boolean;
  #hasPulled = false;

  constructor(store: ImageStore, { settings, scratch, notify }: BackendContext) {
    this.#store = store;
    this.#cache = new ImageCache(store, basename(scratch.own), settings.image_cache_gb);
    this.#defaultSource = { name: settings.image };
    this.#notify = notify;
    this.#hasOwnLimit = settings.image_cache_gb !== undefined;
  }

  /** Says that a task will need its image later. */
  expect({ image = this.#defaultSource }: EnvironmentSpec): void {
    // A queue's worker hears of a task before it has the task's files.
    if ("buildContext" in image && !existsSync(image.buildContext)) return;
    this.#cache.expect(this.#store.target(image).reference);
  }

  async lease(spec: EnvironmentSpec, signal?: AbortSignal): Promise<ImageLease> {
    const { image: source = this.#defaultSource, buildSeconds: seconds } = spec;
    const { value, release } = await this.#held
      .acquire(this.#store.target(source).reference, (signal) => this.#open(source, { seconds, signal }), signal)
      .catch((error) => {
        throw signal?.aborted ? new SandboxError("Fetching the image was cancelled.") : error;
      });
    return { image: value.image, recover: value.recover, release };
  }

  /** Removes what killed processes had half fetched or built. */
  removeLeftovers(): Promise<void> {
    return this.#cache.trim({ onlyUseless: true });
  }

  async close(): Promise<void> {
    await this.#held.close();
    await this.#cache.trim({ closing: true, onlyUseless: !this.#hasOwnLimit });
  }

  async #open(source: ImageSource, deadline: Deadline): Promise<HeldImage> {
    const { reference } = this.#store.target(source);
    let recovery: Promise<boolean> | undefined;
    const refetch = async () => !(await this.#store.find(source)) && Boolean(await this.#fetch(source, deadline));
    const recover = () => {
      recovery ??= refetch().finally(() => {
        recovery = undefined;
      });
      return recovery;
    };
    await this.#cache.hold(reference);
    try {
      return { image: (await this.#store.find(source)) ?? (await this.#fetch(source, deadline)), reference, recover };
    } catch (error) {
      await this.#cache.release(reference);
      throw error;
    }
  }

  async #fetch(source: ImageSource, deadline: Deadline): Promise<ContainerImage> {
    const { reference, reusable } = this.#store.target(source);
    this.#cache.record({ reference, layers: {} }, reusable);
    await this.#fetchWithRetries(source, deadline);
    this.#hasPulled ||= reusable && "name" in source;
    const image = await this.#store.find(source, { justMade: true });
    if (!image) throw new SandboxError(`The image ${reference} was removed as soon as it had arrived.`);
    this.#cache.record({ reference, id: image.id, layers: await this.#store.layers(image) }, reusable);
    await this.#cache.trim();
    return image;
  }

  /**
   * A rate limit lasts hours and always ends, so it has no deadline. An outage is waited out until the deadline, but
   * only once a pull has worked: before that, a wrong address is the likelier cause.
   */
  async #fetchWithRetries(source: ImageSource, deadline: Deadline): Promise<void> {
    const isPull = "name" in source;
    let outageSeconds = 0;
    for (let pause = 1; ; pause = Math.min(2 * pause, LONGEST_PAUSE_SECONDS)) {
      try {
        return await this.#inTurn(() => this.#store.fetch(source, deadline));
      } catch (error) {
        const message = messageOf(error);
        if ((isPull ? RATE_LIMIT : BASE_IMAGE_RATE_LIMIT).test(message)) {
          this.#notify(
            "A registry's pull rate limit has been reached, so tasks that lack their image will wait for it to lift. " +
              "Logging in to the registry may raise the limit.",
          );
        } else {
          outageSeconds += pause;
          if (!isPull || !this.#hasPulled || !REGISTRY_OUTAGE.test(message) || outageSeconds > deadline.seconds)
            throw error;
        }
        await sleep(pause, deadline.signal);
      }
    }
  }
}
