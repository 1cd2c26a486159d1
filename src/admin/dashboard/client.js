// One client: its budgets across the fleet, and what an operator can do for it or to it.

import { call, Problem } from "./api.js";
import { button, byId, el, field, fill, list, setShare, write } from "./dom.js";
import { count, span, until } from "./format.js";

/** @import {Budget, Client, Policy, Who} from "./api.js" */

const LENGTHS = [
  ["for 1 hour", "1h"],
  ["for 15 minutes", "15m"],
  ["for 1 day", "1d"],
  ["for 30 days", "30d"],
  ["until lifted", ""],
];

const dialog = /** @type {HTMLDialogElement} */ (byId("client"));

/** @type {Who | null} */
let who = null;
/** Counts the calls, so that a slow answer never replaces a later one. */
let calls = 0;
let waiting = 0;
let lookUpFailed = false;

/** @param {Budget} budget */
function standing({ banned_for, capacity, remaining, reset }) {
  if (banned_for) return `Banned by this limit for ${span(banned_for)} more`;
  if (capacity === null) return "Unlimited";
  if (remaining === null) return "Unknown while the store is away";
  const more = reset && remaining < capacity ? `, more in ${span(reset)}` : "";
  return `${remaining === 0 ? "Used up: " : ""}${count(remaining)} of ${count(capacity)} left${more}`;
}

const showBudgets = list(
  byId("budgets"),
  (/** @type {Budget} */ budget) => budget.name,
  ({ name }) => {
    const [terms, gauge, left] = [el("span", "muted"), el("div"), el("p")];
    const reset = button("", () => ask("reset", { limit: name }, `Reset ${name}.`), "Reset");
    reset.ariaLabel = `Reset ${name}`;
    return {
      node: el("li", "", el("p", "", el("strong", "", name), " ", terms), gauge, left, reset),
      update(budget) {
        const blocked = Boolean(budget.banned_for) || budget.remaining === 0;
        const plan = budget.plan ? ` on plan ${budget.plan}` : "";
        const caveat = budget.plan_known ? "" : ", unless its requests show a plan";
        write(terms, budget.rate + plan + caveat);
        write(left, standing(budget), blocked ? "state bad" : "muted");
        gauge.className = "gauge admitted";
        setShare(gauge, budget.banned_for ? 0 : (budget.remaining ?? 1), budget.capacity ?? 1);
      },
    };
  },
);

/** @param {Client} client */
function show({ client, ban, plan, limits }) {
  const facts = [
    ban ? `Banned ${until(ban.until)}.` : "",
    plan ? `Put on plan ${plan.name} ${until(plan.until)}.` : "",
    limits.length === 0 ? "No limit counts by this identity alone." : "",
  ];
  write(byId("client-name"), client);
  write(byId("client-standing"), facts.join(" ").trim(), ban ? "state bad" : "muted");
  byId("unban").hidden = !ban && !limits.some((budget) => budget.banned_for);
  byId("unplan").hidden = !plan;
  byId("client-actions").hidden = byId("budgets").hidden = false;
  showBudgets(limits);
}

/** @param {string} verb @param {object} [terms] @param {string} [done] What to say afterwards. */
async function ask(verb, terms, done) {
  const [turn, asked] = [++calls, who];
  const outcome = byId("client-outcome");
  waiting++;
  try {
    /** @type {Client} */
    const client = await call(`client/${verb}`, { ...who, ...terms });
    if (turn !== calls) return;
    show(client);
    if (done || lookUpFailed) write(outcome, done ?? "", "state good");
    outcome.classList.toggle("state", outcome.textContent !== "");
    lookUpFailed = false;
  } catch (error) {
    if (asked !== who) return;
    lookUpFailed = !done;
    write(
      outcome,
      error instanceof Problem ? error.message : "The gateway did not answer.",
      "state bad",
    );
  } finally {
    waiting--;
  }
}

/** @param {Who} client @param {string} label What to call it until the gateway has answered. */
export function openClient(client, label) {
  who = client;
  write(byId("client-name"), label);
  for (const id of ["client-standing", "client-outcome"]) write(byId(id), "", "");
  byId("client-actions").hidden = byId("budgets").hidden = true;
  showBudgets([]);
  dialog.showModal();
  ask("show");
}

export function closeClient() {
  dialog.close();
}

/** Offers the policy's identities and plans, and brings an open client up to date. @param {Policy} policy */
export function refreshClient({ identities, plans }) {
  /** @param {string} name */
  const option = (name) => new Option(name, name);
  fill(byId("lookup-by"), identities.map(option));
  fill(byId("plan-name"), plans.map(option));
  byId("plan-controls").hidden = plans.length === 0;
  if (dialog.open && waiting === 0) ask("show");
}

/** @param {string} id */
const lengthIn = (id) => field(id).value || undefined;

const actions = {
  reset: () => ask("reset", {}, "Reset all usage."),
  ban: () => ask("ban", { for: lengthIn("ban-for") }, "Banned. Its requests get 403."),
  unban: () => ask("unban", {}, "Lifted the ban."),
  plan: () =>
    ask("plan", { plan: field("plan-name").value, for: lengthIn("plan-for") }, "Changed the plan."),
  unplan: () => ask("plan", { plan: null }, "Lifted the plan."),
  "client-close": closeClient,
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);

for (const id of ["ban-for", "plan-for"]) {
  byId(id).append(...LENGTHS.map(([text, value]) => new Option(text, value)));
}

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  const [by, value] = [field("lookup-by").value, field("lookup-value")];
  // What was typed may be a key, so it does not stay on the screen.
  openClient({ client: { [by]: value.value.trim() } }, by);
  value.value = "";
});
