// Asks the gateway for its figures every second, and says so when it cannot have them.

import { call, forgetToken, hasToken, keepToken, Problem } from "./api.js";
import { closeClient, refreshClient } from "./client.js";
import { byId, field, write } from "./dom.js";
import { moment } from "./format.js";
import { showLimits } from "./limits.js";
import { showOverrides, showStatus } from "./status.js";

/** @import {Overrides, Status, Traffic} from "./api.js" */

const PAUSE_MS = 1000;

/** When the figures on the page were fetched, in Unix seconds. */
let heard = 0;

/** @param {"board" | "sign-in" | "nothing"} view @param {string} [trouble] */
function present(view, trouble = "") {
  byId("board").hidden = byId("search").hidden = view !== "board";
  byId("sign-in").hidden = view !== "sign-in";
  byId("trouble").hidden = !trouble;
  write(byId("trouble"), trouble);
  if (view !== "board") closeClient();
}

async function refresh() {
  /** @type {[Status, Traffic, Overrides | null]} */
  const [status, traffic, overrides] = await Promise.all([
    call("status"),
    call("limits"),
    // The rest is most wanted when the store is in trouble.
    call("overrides").catch(() => null),
  ]);
  heard = Date.now() / 1000;
  present("board");
  byId("board").classList.remove("stale");
  write(
    byId("link"),
    status.draining ? "Shutting down" : "Live",
    `state ${status.draining ? "bad" : "good"}`,
  );
  showStatus(status, traffic.now);
  showLimits(status.policy, traffic);
  showOverrides(overrides);
  refreshClient(status.policy);
}

function askForToken() {
  write(byId("token-error"), hasToken() ? "The gateway did not accept that token." : "");
  forgetToken();
  write(byId("link"), "Locked", "state");
  present("sign-in");
  byId("token").focus();
}

/** @param {unknown} error */
function showTrouble(error) {
  const problem = error instanceof Problem ? error : null;
  if (problem?.status === 403) {
    write(byId("link"), "Closed", "state bad");
    present("nothing", `The admin API is closed to this page. ${problem.message}`);
    return;
  }
  const age = heard ? `These figures are from ${moment(heard)}.` : "";
  write(byId("link"), "Not connected", "state bad");
  byId("board").classList.add("stale");
  present(
    heard ? "board" : "nothing",
    `${problem?.message ?? "The gateway does not answer."} ${age} Trying again.`,
  );
}

async function poll() {
  try {
    if (!document.hidden || !heard) await refresh();
  } catch (error) {
    if (error instanceof Problem && error.status === 401) return askForToken();
    showTrouble(error);
  }
  setTimeout(poll, PAUSE_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(field("token").value.trim());
  field("token").value = "";
  present("nothing");
  poll();
});

poll();
