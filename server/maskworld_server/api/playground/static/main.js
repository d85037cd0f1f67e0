// Connects to the server, restores the branches in the URL, and starts episodes.

import { readAddress, recall } from "./address.js";
import { call, isOutage, useKey } from "./api.js";
import * as board from "./board.js";
import { Branch, fetchTranscript } from "./branch.js";
import { showError, withErrorBanner } from "./dom.js";
import { fillForm, readSettings, resetRequest } from "./settings.js";

const { access, episode } = document.forms;
const MAX_QUOTED_CHARS = 40;
let worlds = null; // This is null until the page has connected and restored its branches.

// A new episode opens beside the others. It takes the place only of one in which nothing has happened.
async function start() {
  describeWorld();
  const settings = readSettings();
  const { episode_id: id } = await call("POST", "reset", resetRequest(settings));
  const transcript = await fetchTranscript(id);
  board.branches.filter(isUntouched).forEach(board.remove);
  const branch = new Branch(transcript, { settings });
  branch.reveal();
  await branch.refreshFacts();
}

function isUntouched(branch) {
  const hasRelatives = branch.origin || board.branches.some((b) => b.origin?.parent === branch.name);
  return !branch.steps.length && !branch.unsent.length && !branch.steering.change && !hasRelatives;
}

function describeWorld() {
  const { description, model } = worlds.find(({ name }) => name === episode.elements.world.value);
  document.getElementById("about").textContent = `${description} Model: ${model}.`;
}

// Nothing changes until every request is answered, so an outage cannot drop a branch from the URL.
async function connect() {
  worlds = null;
  const { saved, unknown } = readAddress();
  const listed = (await call("GET", "worlds")).worlds;
  const fetched = await Promise.all(saved.map(fetchSaved));
  worlds = listed;
  access.hidden = true;
  episode.elements.world.replaceChildren(...worlds.map(({ name }) => new Option(name)));

  board.clear();
  const problems = unknown.map((part) => `"#${part.slice(0, MAX_QUOTED_CHARS)}" names no episode.`);
  for (const { transcript, error, ...options } of fetched) {
    if (transcript) new Branch(transcript, options);
    else problems.push(`Could not open ${options.name ? `branch ${options.name}` : options.id}. ${error.message}`);
  }
  if (problems.length) showError(new Error(problems.join("\n")));

  fillForm(recall("form") ?? board.branches.at(-1)?.settings ?? {});
  if (!board.branches.length) return start();
  describeWorld();
  board.branches[0].reveal();
  await Promise.all(board.branches.map((branch) => branch.refreshFacts()));
}

async function fetchSaved(saved) {
  try {
    return { ...saved, transcript: await fetchTranscript(saved.id) };
  } catch (error) {
    if (isOutage(error)) throw error;
    return { ...saved, error };
  }
}

access.onsubmit = withErrorBanner(() => {
  useKey(access.elements.key.value);
  return connect();
});
episode.onsubmit = withErrorBanner(() => (worlds ? start() : connect()));
episode.elements.world.onchange = () => episode.requestSubmit();
document.getElementById("error").onclick = ({ target }) => (target.hidden = true);
addEventListener("hashchange", withErrorBanner(connect));

// The first click changes the page, so the second of a double click would hit another button.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

withErrorBanner(connect)();
