import { note } from "../effects.ts";
import type { Responder } from "../responder.ts";
import type { Routing } from "./deciders.ts";
import { routeStep } from "./router.ts";
import type { Route } from "./settings.ts";
import { RoutingStep, stateAt } from "./step.ts";

/** A route as one episode's model. `seed` should name the task and the trial, and not the arm. */
export function routedResponder(name: string, route: Route, options: Omit<Routing, "name" | "route">): Responder {
  // An episode can wait out an outage, so a recheck is never given up.
  const routing = { ...options, name, route: { ...route, on_redo_error: "fail" as const } };
  let state = stateAt(0);
  return {
    summarizer: route.strong,
    *respond(request) {
      const step = new RoutingStep(routing, state, request);
      const { result, tier, reason, redo, ...routed } = yield* routeStep(step);
      const model = route[tier];
      state = routed.state;
      yield* routed.observe();
      if ("reply" in result) {
        yield* note({ kind: "route", model, reason, detail: { tier, redo, decisions: step.decisions } });
      }
      return { ...result, model };
    },
  };
}
