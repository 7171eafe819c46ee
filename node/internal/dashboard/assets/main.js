// Follows the API and redraws the page. The URL's fragment names the chosen node, so it can be linked to.

import { about, request } from "./api.js";
import { drawAsk } from "./ask.js";
import { drawBenefit } from "./benefit.js";
import { drawCurves } from "./curves.js";
import { byId, onChoice } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawGroups } from "./groups.js";
import { drawMembers } from "./members.js";
import { drawState } from "./state.js";
import { drawSummary } from "./summary.js";
import { makeView } from "./view.js";

let snapshots = null;
let trouble = null; // why the last request failed. The last figures stay up meanwhile

const currentView = () => snapshots && makeView(snapshots, location.hash.slice(1), trouble);

function draw() {
  const view = currentView();
  drawState(view, trouble);
  if (!view) return;
  document.querySelector("main").hidden = false;
  for (const role of ["seed", "teacher"]) document.body.classList.toggle(role, view.all[0].status.role === role);
  document.body.classList.toggle("alone", !view.all[0].status.swarm);
  for (const section of [drawSummary, drawBenefit, drawCurves, drawGraph, drawAsk, drawMembers, drawGroups]) section(view);
}

// refresh gets the figures as they are after so many seconds, or at the run's end if that comes first.
async function refresh(wait = 0) {
  try {
    const response = await request(`snapshots?wait=${wait}`, { signal: AbortSignal.timeout(1000 * (wait + 20)) });
    [snapshots, trouble] = [(await response.json()).nodes, null];
  } catch (error) {
    trouble = error.message;
  }
  setTimeout(draw); // after the next request has left
}

// follow always has a request waiting, so that even a hidden tab gets the last figures.
async function follow() {
  await refresh();
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, 1000));
    await refresh(document.hidden ? 10 : 2);
    await pause;
  }
}

onChoice(byId("tabs"), (id) => {
  if (id !== location.hash.slice(1)) history.pushState(null, "", id ? `#${id}` : location.href.split("#")[0]);
  draw();
});
addEventListener("popstate", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

for (const action of ["pause", "resume"]) {
  byId(action).addEventListener("click", async () => {
    await request(`${action}?${about(currentView().chosen)}`, { method: "POST" }).catch(() => {}); // refresh says why
    await refresh();
  });
}

follow();
