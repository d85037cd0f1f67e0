// Shows one step: its action, its denoising, and who wrote the text.

import { element, fromTemplate } from "./dom.js";
import { describeSteering } from "./steering.js";

const MAX_ANIMATION_MS = 1600;

export function showStep(action, reply, { animate }) {
  const item = fromTemplate("step");
  const part = (name) => item.querySelector(`.${name}`);
  const { info } = reply;
  Object.assign(part("action"), { textContent: action, hidden: action === null });
  Object.assign(part("source"), { textContent: info.source, className: `source by-${info.source}` });
  part("notes").textContent = notes(reply).join(" · ");

  const frames = framesOf(reply);
  const slider = item.querySelector("input");
  const last = frames.length - 1;
  const show = (number) => {
    const spans = frames[number].map((span) => element("span", span.kind, span.text));
    part("observation").replaceChildren(...spans);
    part("passes").firstElementChild.textContent = `frame ${number + 1}/${frames.length}`;
    slider.value = number;
  };
  slider.max = last;
  part("passes").hidden = last === 0;

  let timer;
  slider.oninput = () => {
    clearInterval(timer);
    show(slider.valueAsNumber);
  };
  const animates = animate && last > 0 && !matchMedia("(prefers-reduced-motion)").matches;
  show(animates ? 0 : last);
  if (animates) {
    timer = setInterval(() => {
      show(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === last) clearInterval(timer);
    }, Math.min(220, MAX_ANIMATION_MS / last));
  }
  return item;
}

// The last frame is always what the policy saw, even where that is not what the model wrote.
function framesOf({ observation, info }) {
  const frames = info.trace ?? [];
  const written = frames.at(-1)?.map((span) => span.text).join("");
  if (written === observation && info.source !== "fallback") return frames;
  const kind = { model: "generated", repaired: "repaired" }[info.source] ?? "ruled";
  return [...frames, [{ text: observation, kind }]];
}

function notes({ info, reward, terminated, truncated, steering }) {
  const parts = [];
  if (info.source === "model" || info.source === "repaired") {
    parts.push(`confidence ${info.confidence.toFixed(2)}`);
  }
  if (steering) parts.push(`steering: ${describeSteering(steering)}`);
  if (!info.consistent) parts.push("fails the check");
  if (info.reason) parts.push(info.reason);
  if (reward > 0) parts.push(`reward ${reward}`);
  if (terminated) parts.push(info.success ? "won" : "lost");
  if (truncated) parts.push("out of steps");
  return parts;
}
