// Who is being limited, and why: the headline, and a card for each limit.

import { chart } from "./chart.js";
import { openClient } from "./client.js";
import { button, byId, el, field, fill, list, setShare, write } from "./dom.js";
import { count, plural } from "./format.js";

/** @import {Figures, Limit, Outcome, Policy, Ranked, Traffic} from "./api.js" */
/** @typedef {{limit: Limit, figures: Figures}} Entry */

/** With more limits than this, they can be filtered and those that refuse come first. */
const FEW = 6;

/** @type {Record<string, Outcome>} */
const EXCESS = { reject: "refused", flag: "flagged", shadow: "shadowed" };

/** @param {Limit} limit */
const excessOf = (limit) => EXCESS[limit.on_limit] ?? "refused";

/** @param {Entry} entry @param {Outcome} outcome */
const total = (entry, outcome) => entry.figures.history.reduce((sum, at) => sum + at[outcome], 0);

/** @param {Entry} entry */
const exceeded = (entry) => total(entry, excessOf(entry.limit)) > 0;

/** @param {Limit} limit */
function rule({ rate, by }) {
  return by.every((source) => source === "global")
    ? `${rate} in all`
    : `${rate} per ${by.join(" + ")}`;
}

/** @param {string} title @param {string} tone @param {string} empty */
function ranking(title, tone, empty) {
  const rows = el("ul");
  rows.dataset.empty = empty;
  let most = 0;
  const show = list(
    rows,
    (/** @type {Ranked} */ client) => client.handle,
    ({ handle, label }) => {
      const figure = el("span");
      const open = button(
        tone,
        () => openClient({ handle }, label),
        el("span", "mono", label),
        figure,
      );
      open.title = `${label}: budgets, reset, ban, plan`;
      return {
        node: el("li", "", open),
        update(client) {
          write(figure, count(client.count));
          setShare(open, client.count, most);
        },
      };
    },
  );
  return {
    node: el("div", "ranking", el("h4", "", title), rows),
    /** @param {Ranked[]} clients */
    update(clients) {
      most = clients[0]?.count ?? 0;
      show(clients);
    },
  };
}

/** @param {Entry} entry */
function card({ limit }) {
  const excess = excessOf(limit);
  const [terms, admitted, over] = [el("span", "muted"), el("span", "admitted"), el("span", excess)];
  const plot = chart(excess);
  const refused = ranking(`Most ${excess}`, excess, "Nobody");
  const heaviest = ranking("Heaviest", "admitted", "No requests");
  const head = el("header", "", el("h3", "", limit.name), el("span", "", rule(limit)), terms);
  const figures = el("div", "", head, el("p", "legend", admitted, over), plot.node);
  return {
    node: el("article", "card limit", figures, refused.node, heaviest.node),
    /** @param {Entry} entry */
    update(entry) {
      const plans = Object.entries(entry.limit.plans).map(([plan, rate]) => `${plan} ${rate}`);
      write(
        terms,
        [entry.limit.algorithm?.replace("_", " "), ...plans].filter(Boolean).join(" · "),
      );
      write(admitted, `${count(total(entry, "allowed"))} admitted`);
      write(over, `${count(total(entry, excess))} ${excess}`);
      plot.update(entry.figures.history);
      refused.update(entry.figures.most_refused);
      heaviest.update(entry.figures.heaviest);
    },
  };
}

/** @param {Entry[]} entries */
function showHeadline(entries) {
  const refusing = entries.filter((entry) => total(entry, "refused") > 0);
  refusing.sort((a, b) => total(b, "refused") - total(a, "refused"));
  const [worst] = refusing;
  if (!worst) {
    write(byId("headline"), "No limit is refusing anyone");
    write(byId("culprit"), "On this gateway, in the last two minutes.");
    return;
  }
  // A request may be refused by several limits at once, so these are not requests.
  const refusals = refusing.reduce((sum, entry) => sum + total(entry, "refused"), 0);
  const limits = plural(refusing.length, "limit");
  write(byId("headline"), `${plural(refusals, "refusal")} by ${limits} in the last two minutes`);
  const [client] = worst.figures.most_refused;
  const whom = client ? [", which is hardest on ", el("strong", "mono", client.label)] : [];
  const name = el("strong", "", worst.limit.name);
  fill(byId("culprit"), [
    el(
      "span",
      "",
      "On this gateway. Most come from ",
      name,
      ` (${rule(worst.limit)})`,
      ...whom,
      ".",
    ),
  ]);
}

const showCards = list(
  byId("limits"),
  (/** @type {Entry} */ { limit }) => `${limit.name} ${rule(limit)} ${limit.on_limit}`,
  card,
);

/** @type {Entry[]} */
let entries = [];

function showChosen() {
  const many = entries.length > FEW;
  byId("filter").hidden = byId("only").hidden = !many;
  const text = field("filter").value.trim().toLowerCase();
  const onlyExceeded = field("only-over").checked;
  const chosen = many
    ? entries
        .filter(({ limit }) => limit.name.toLowerCase().includes(text))
        .filter((entry) => !onlyExceeded || exceeded(entry))
        .sort((a, b) => Number(exceeded(b)) - Number(exceeded(a)))
    : entries;
  showCards(chosen);
  byId("no-limits").hidden = chosen.length > 0;
}

/** @param {Policy} policy @param {Traffic} traffic */
export function showLimits(policy, traffic) {
  const byName = new Map(traffic.limits.map((figures) => [figures.name, figures]));
  entries = policy.limits.flatMap((limit) => {
    const figures = byName.get(limit.name);
    return figures ? [{ limit, figures }] : [];
  });
  showHeadline(entries);
  showChosen();
}

byId("filter").addEventListener("input", showChosen);
byId("only-over").addEventListener("change", showChosen);
