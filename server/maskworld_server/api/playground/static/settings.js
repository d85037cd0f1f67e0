// The form that starts an episode.

import { remember } from "./address.js";
import { showSliderValues } from "./dom.js";

const { episode } = document.forms;
const MAX_STEPS = 200;

// Returns the form's settings, as a reset takes them. An empty field is left to the server.
export function readSettings() {
  const { world, grounding, ...numbers } = Object.fromEntries(new FormData(episode));
  const given = Object.entries(numbers).filter(([, text]) => text !== "");
  return { world, grounding, ...Object.fromEntries(given.map(([name, text]) => [name, Number(text)])) };
}

export function resetRequest(settings) {
  return { ...settings, trace: true, max_steps: MAX_STEPS };
}

export function fillForm(values) {
  for (const [name, value] of Object.entries(values)) episode.elements[name].value = value;
  const { world } = episode.elements;
  if (!world.value) world.selectedIndex = 0; // The server no longer hosts that world.
  showSliderValues(episode);
}

export function describeSettings({ world, seed, grounding, ...numbers }) {
  const rest = Object.entries(numbers).map(([name, value]) => `${name.replace("_", " ")} ${value}`);
  return [world, `seed ${seed}`, grounding, ...rest];
}

episode.addEventListener("input", () => showSliderValues(episode));
episode.addEventListener("change", () => remember("form", Object.fromEntries(new FormData(episode))));
showSliderValues(episode);
