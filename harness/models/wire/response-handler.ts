import type { Dispatcher } from "undici";
import type { ServerError } from "./errors.ts";

const TAIL_BYTES = 32;

type Head = Required<Omit<ServerError, "body">>;

/** Receives one response as the web stream that the SDKs read. undici's `request` would put a Node stream in between. */
export class ResponseHandler implements Dispatcher.DispatchHandler {
  readonly head: Promise<Head>;
  /** It closes where the connection breaks, since an error would discard bytes that had already arrived. */
  readonly body: ReadableStream<Uint8Array>;
  broken?: Error;
  /** The last bytes of the body. */
  tail = "";
  readonly #arrived: Buffer[] = [];
  #settle?: { resolve(head: Head): void; reject(error: Error): void };
  #open?: ReadableStreamDefaultController<Uint8Array>;
  #request?: Dispatcher.DispatchController;

  constructor() {
    this.head = new Promise((resolve, reject) => {
      this.#settle = { resolve, reject };
    });
    this.body = new ReadableStream({
      start: (controller) => {
        this.#open = controller;
      },
      cancel: () => {
        this.#open = undefined;
      },
    });
  }

  abort(reason: Error): void {
    this.#request?.abort(reason);
    this.onResponseError(undefined, reason);
  }

  onRequestStart(request: Dispatcher.DispatchController): void {
    this.#request = request;
    if (this.broken) request.abort(this.broken);
  }

  onResponseStart(_: unknown, status: number, headers: Head["headers"]): void {
    if (status >= 200) this.#settle?.resolve({ status, headers });
  }

  onResponseData(_: unknown, bytes: Buffer): void {
    // One read of the socket may hold many events, and each piece of a web stream is costly.
    if (this.#arrived.push(bytes) === 1) queueMicrotask(() => this.#enqueue());
  }

  onResponseEnd(): void {
    this.#enqueue();
    this.#open?.close();
    this.#open = this.#request = undefined;
  }

  onResponseError(_: unknown, error: Error): void {
    this.broken ??= error;
    this.#settle?.reject(error);
    this.onResponseEnd();
  }

  #enqueue(): void {
    if (this.#arrived.length === 0) return;
    const bytes = Buffer.concat(this.#arrived.splice(0));
    this.tail = (this.tail + bytes.toString("latin1", bytes.length - TAIL_BYTES)).slice(-TAIL_BYTES);
    this.#open?.enqueue(bytes);
  }
}
