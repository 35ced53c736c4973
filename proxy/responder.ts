import type { Steps } from "../harness/effects.ts";
import type { ModelRequest } from "../harness/models/messages.ts";
import { callModel, type Responder, type Response } from "../harness/responder.ts";
import type { Routing } from "../harness/routing/deciders.ts";
import { type Routed, routeStep } from "../harness/routing/router.ts";
import { type RouteState, RoutingStep } from "../harness/routing/step.ts";

/** The model or route that answers one request of a client. Under a harness it may be asked more than once. */
export class RequestResponder implements Responder {
  readonly summarizer: string;
  /** Each routed step, for the log. One that failed has no `routed`. */
  readonly steps: { step: RoutingStep; routed?: Routed }[] = [];
  readonly requests = new Set<ModelRequest>();
  readonly #routing: Routing | undefined;
  #state: RouteState;

  constructor(name: string, routing: Routing | undefined, state: RouteState) {
    this.summarizer = routing?.route.strong ?? name;
    this.#routing = routing;
    this.#state = state;
  }

  *respond(request: ModelRequest): Steps<Response> {
    if (!this.#routing) return yield* callModel(this.summarizer, "agent", request);
    const entry: (typeof this.steps)[number] = { step: new RoutingStep(this.#routing, this.#state, request) };
    this.steps.push(entry);
    this.requests.add(request);
    entry.routed = yield* routeStep(entry.step);
    this.#state = entry.routed.state;
    return { ...entry.routed.result, model: this.#routing.route[entry.routed.tier] };
  }
}
