// A branch shows one episode as a column. A fork is another column beside it.

import { call, isGone } from "./api.js";
import * as board from "./board.js";
import { Composer } from "./composer.js";
import { element, fromTemplate, withErrorBanner } from "./dom.js";
import { showFacts } from "./facts.js";
import { describeSettings } from "./settings.js";
import { SteeringPanel } from "./steering.js";
import { showStep } from "./step.js";

// After these errors, the server may hold a step that this page has not seen.
const OUT_OF_SYNC = ["unreachable", "store_failed", "conflict", "episode_over"];
// From these sizes on, a branch has room to show its panels beside or below the transcript.
const WIDE_PIXELS = 960;
const TALL_PIXELS = 820;

export function fetchTranscript(id) {
  return call("GET", `episodes/${id}`);
}

export class Branch {
  root = fromTemplate("branch");
  steps = [];
  facts = null;
  previousFacts = null;
  unsent = []; // Actions that wait for their turn. The first is in flight.
  #queue = Promise.resolve();

  // `settings` are those of the reset, of which a transcript has only some. `edits` are changes to
  // the steering that no step has sent yet.
  constructor(transcript, { name, origin = null, settings = {}, edits = {} }) {
    const { episode_id: id, world, seed, grounding, steps } = transcript;
    if (!name || board.named(name)) name = board.unusedName();
    Object.assign(this, { id, name, origin, opening: transcript });
    this.settings = { ...settings, world, seed, grounding };

    const source = origin ? [`from ${origin.parent} at step ${origin.step}`] : [];
    const phrases = [...source, ...describeSettings(this.settings)];
    this.part("h2").textContent = `Branch ${name}`;
    this.part(".settings").append(...phrases.map((phrase) => element("span", "", phrase)));
    this.part(".task").textContent = transcript.instruction;
    this.part(".task").hidden = !transcript.instruction;
    for (const button of this.root.querySelectorAll("[data-do]")) {
      button.onclick = withErrorBanner(() => this[button.dataset.do]());
    }
    this.composer = new Composer(this, transcript.info.tools ?? []);
    const steering = [transcript, ...steps].findLast((item) => item.steering).steering;
    this.steering = new SteeringPanel(this.part(".steering"), steering, { ...edits }, board.save);
    const { observation, info } = transcript;
    this.part(".steps").append(showStep(null, { observation, info }, { animate: false }));
    for (const step of steps) this.#append(step, { animate: false });
    this.#watchSize();
    board.add(this);
    this.#showStatus();
  }

  get latest() {
    return this.steps.at(-1) ?? this.opening;
  }

  get isOver() {
    return Boolean(this.latest.terminated || this.latest.truncated);
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  reveal() {
    this.root.scrollIntoView({ block: "end", inline: "nearest" });
  }

  step(action) {
    const entry = { action };
    this.unsent.push(entry);
    this.#showUnsent();
    return this.#inTurn(async () => {
      if (!this.unsent.includes(entry)) return; // An action before it failed.
      try {
        if (!this.isOver) await this.#play(action);
        this.unsent.shift();
      } catch (error) {
        const later = this.unsent.splice(0).slice(1).map((queued) => queued.action);
        if (!this.composer.restore(action)) later.unshift(action);
        if (later.length) error.message += ` Not played: ${later.join("; ")}`;
        if (isGone(error)) error.message += " You can still export it from this page.";
        throw error;
      } finally {
        this.#showUnsent();
        this.#showStatus();
      }
      await this.refreshFacts();
    });
  }

  fork() {
    return this.#inTurn(async () => {
      const { episode_ids: [id] } = await call("POST", "fork", { episode_id: this.id });
      const transcript = await fetchTranscript(id);
      const origin = { parent: this.name, step: transcript.steps.length };
      const fork = new Branch(transcript, { origin, settings: this.settings, edits: this.steering.edits });
      fork.reveal();
      if (this.#catchUp(transcript).length) await this.refreshFacts();
      await fork.refreshFacts();
    });
  }

  // If the episode has expired, or the server is down, the steps on the page are exported.
  async export() {
    const transcript = await fetchTranscript(this.id).catch(() => ({ ...this.opening, steps: this.steps }));
    const { world, seed } = this.settings;
    const file = new Blob([`${JSON.stringify(transcript)}\n`], { type: "application/json" });
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(file),
      download: `${world}-${seed}-${this.name}.json`,
    });
    link.click();
    URL.revokeObjectURL(link.href);
  }

  close() {
    board.close(this);
  }

  async refreshFacts() {
    const { facts, failed_checks: failedChecks } = await call("GET", `episodes/${this.id}/state`);
    this.previousFacts = this.facts ?? facts;
    this.facts = facts;
    board.compareFacts();
    this.part(".outcome ul").replaceChildren(...failedChecks.map((text) => element("li", "", text)));
  }

  showFacts(parent) {
    if (this.facts) showFacts(this.part(".state"), this, parent);
  }

  // The transcript has the first claim on space, so a small branch keeps its panels folded.
  #watchSize() {
    new ResizeObserver(([{ contentRect: { width, height } }]) => {
      let layout = height >= TALL_PIXELS ? "tall" : "small";
      if (width >= WIDE_PIXELS) layout = "wide";
      if (!width || layout === this.root.dataset.layout) return;
      this.root.dataset.layout = layout;
      for (const panel of this.root.querySelectorAll("details")) {
        panel.name = layout === "small" ? this.name : ""; // Of panels with one name, one is open.
      }
      this.part(".state").open = layout !== "small";
      this.part(".steering").open = layout === "wide";
    }).observe(this.root);
  }

  // Steps and forks run one at a time, in the order in which they were asked for.
  #inTurn(work) {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #play(action) {
    const step = this.steps.length + 1;
    try {
      const move = { action, steering: this.steering.change };
      const reply = await call("POST", "step", { episode_id: this.id, step, ...move });
      this.#receive({ ...reply, ...move }, { animate: true });
    } catch (error) {
      if (!OUT_OF_SYNC.includes(error.code)) throw error;
      const missed = this.#catchUp(await fetchTranscript(this.id));
      if (!missed.length) throw error;
      const onlyTheReplyWasLost = missed[0].action === action;
      if (!onlyTheReplyWasLost && !this.isOver) await this.#play(action);
    }
  }

  #catchUp(transcript) {
    const missed = transcript.steps.slice(this.steps.length);
    for (const step of missed) this.#receive(step, { animate: false });
    if (missed.length) this.#showStatus();
    return missed;
  }

  #receive(step, options) {
    this.#append(step, options);
    if (!step.steering) return;
    this.steering.accept(step.steering);
    board.save();
  }

  #append(step, options) {
    this.steps.push(step);
    this.part(".steps").append(showStep(step.action, step, options));
  }

  #showUnsent() {
    const actions = this.unsent.map(({ action }) => action);
    this.part(".pending").textContent = `Playing: ${actions.join("; ")}`;
    this.part(".pending").hidden = !actions.length;
    this.root.ariaBusy = String(actions.length > 0);
  }

  #showStatus() {
    const { info, truncated } = this.latest;
    const count = this.steps.length;
    const isLost = this.isOver && !info.success;
    let score = `step ${count}`;
    if (this.isOver) score = `${isLost ? "lost" : "won"} in ${count}`;
    this.part(".score").textContent = score;
    this.part("progress").value = info.progress;
    this.root.classList.toggle("won", info.success);
    this.root.classList.toggle("lost", isLost);
    this.part(".outcome").hidden = !isLost;
    this.part(".outcome p").textContent = truncated
      ? "Lost: the episode ran out of steps."
      : "Lost: the episode ended before the goal was met.";
    this.composer.update();
    this.part(".transcript").scrollTop = 0; // It is laid out from the bottom, so this is its end.
  }
}
