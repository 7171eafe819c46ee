// Polls the API and redraws the page. The URL's fragment names the chosen node, so it can be linked to.

import { drawCurves } from "./curves.js";
import { byId, onChoice } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawGroups } from "./groups.js";
import { drawMembers } from "./members.js";
import { drawState, drawSummary, isPaused } from "./summary.js";
import { makeView } from "./view.js";

const pollMilliseconds = 2000;

let snapshots = null;
let trouble = null; // why the last request failed

const currentView = () => makeView(snapshots, location.hash.slice(1));

function draw() {
  if (snapshots) {
    const view = currentView();
    document.querySelector("main").hidden = false;
    document.body.classList.toggle("seed", !view.all[0].status.model);
    document.body.classList.toggle("alone", !view.all[0].status.swarm);
    for (const section of [drawSummary, drawCurves, drawGraph, drawMembers, drawGroups]) section(view);
  }
  // The last figures stay up after the node has gone.
  if (trouble) {
    drawState("lost", trouble);
    byId("pause").hidden = true;
  }
}

// call returns the API's answer, or null with trouble set.
async function call(method, route) {
  try {
    // The page's own URL may hold the token as a password, which fetch refuses.
    const response = await fetch(new URL(route, location.origin + location.pathname), { method, signal: AbortSignal.timeout(20000) });
    const answer = await response.json();
    trouble = response.ok ? null : answer.error;
    return response.ok ? answer : null;
  } catch {
    trouble = "Not running";
    return null;
  }
}

async function refresh() {
  snapshots = (await call("GET", "snapshots"))?.nodes ?? snapshots;
  draw();
}

async function poll() {
  try {
    if (!document.hidden || !snapshots) await refresh();
  } finally {
    setTimeout(poll, pollMilliseconds);
  }
}

onChoice(byId("tabs"), (id) => {
  history.replaceState(null, "", `#${id}`);
  draw();
});

byId("pause").addEventListener("click", async () => {
  const view = currentView();
  await call("POST", `${isPaused(view) ? "resume" : "pause"}?node=${encodeURIComponent(view.chosen?.id ?? "")}`);
  await refresh();
});

poll();
