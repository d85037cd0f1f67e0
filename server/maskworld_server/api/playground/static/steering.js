// One branch's steering: what holds on the server, and the changes that wait for the next step.

import { showSliderValues } from "./dom.js";

export class SteeringPanel {
  constructor(root, current, edits, onEdit) {
    Object.assign(this, { root, current, edits, form: root.querySelector("form") });
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.oninput = ({ target }) => {
      Object.assign(this.edits, this.#read(target.name));
      this.#describe();
    };
    this.form.onchange = onEdit;
    this.#show();
  }

  // Returns the steering to send with the next step, or null if it stays as it is.
  get change() {
    const isChanged = ([field, value]) => JSON.stringify(value) !== JSON.stringify(this.current[field]);
    return Object.entries(this.edits).some(isChanged) ? this.#next : null;
  }

  // Takes note of a step that set the steering, whether this tab or another one played it.
  accept(steering) {
    this.current = steering;
    for (const [field, value] of Object.entries(this.edits)) {
      if (JSON.stringify(value) === JSON.stringify(steering[field])) delete this.edits[field];
    }
    this.#show();
  }

  get #next() {
    return { ...this.current, ...this.edits };
  }

  // Only the field of the edited control is read. A program may have set faults that this form
  // cannot express, and a change of style must keep them.
  #read(control) {
    const { style, noise, fault, rate, directives } = Object.fromEntries(new FormData(this.form));
    if (control === "style") return { style };
    if (control === "noise") return { noise: Number(noise) };
    if (control === "directives") return { directives: directives.trim() || null };
    return { faults: Number(rate) ? [{ kind: fault, rate: Number(rate), at_step: null, tool: null }] : [] };
  }

  #show() {
    const { style, noise, faults, directives } = this.#next;
    const controls = this.form.elements;
    controls.style.value = style;
    controls.noise.value = noise;
    controls.fault.value = faults[0]?.kind ?? controls.fault.value;
    controls.rate.value = faults[0]?.rate ?? 0;
    controls.directives.value = directives ?? "";
    this.#describe();
  }

  #describe() {
    const suffix = this.change ? " (from the next step)" : "";
    this.root.querySelector("summary small").textContent = describeSteering(this.#next) + suffix;
    showSliderValues(this.form);
  }
}

export function describeSteering({ style, noise, faults, directives }) {
  const parts = [style, noise && `noise ${noise}`, ...faults.map(describeFault), directives && "directives"];
  return parts.filter(Boolean).join(", ");
}

function describeFault({ kind, rate, at_step: step, tool }) {
  return `${kind}${tool ? ` of ${tool}` : ""} at ${step ? `step ${step}` : `rate ${rate}`}`;
}
