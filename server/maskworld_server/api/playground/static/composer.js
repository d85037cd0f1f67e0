// The composer is where an action is written. It has the text box, the suggested commands, and the tools.

import { button, element, withErrorBanner } from "./dom.js";
import { ToolForm } from "./tool-form.js";

export class Composer {
  constructor(branch, tools) {
    Object.assign(this, { branch, tools: tools.map((tool) => tool.function), toolForm: null });
    this.form = branch.part(".act");
    this.input = branch.part(".act > input");
    this.form.classList.toggle("with-tools", tools.length > 0);
    this.form.onsubmit = withErrorBanner(() => this.#submit());
    this.input.oninput = () => {
      this.toolForm = null; // The text is no longer what the form wrote.
      this.update();
    };
  }

  update() {
    this.form.hidden = this.branch.isOver;
    const panel = this.branch.part(".suggestions");
    if (!this.toolForm) panel.replaceChildren(...this.#suggestions());
    else if (!panel.contains(this.toolForm.root)) panel.replaceChildren(this.toolForm.root);
  }

  // Puts a failed action back, unless the box already holds a newer one.
  restore(action) {
    if (this.input.value) return false;
    this.input.value = action;
    return true;
  }

  // The box is emptied at once and stays live, so the next action can be typed during the step.
  #submit() {
    const action = this.input.value;
    if (!action) return;
    this.#reset();
    this.input.focus({ preventScroll: true });
    return this.branch.step(action);
  }

  #reset() {
    this.input.value = "";
    this.toolForm = null;
    this.update();
  }

  #suggestions() {
    const typed = this.input.value.startsWith("{") ? "" : this.input.value.toLowerCase();
    const matches = (text) => text.toLowerCase().includes(typed);
    const commands = this.branch.latest.info.admissible_commands ?? [];
    const tools = this.tools.filter(({ name, description }) => matches(`${name} ${description}`));
    return [
      ...commands.filter(matches).map((command) => this.#commandButton(command)),
      ...tools.map((tool) => this.#toolButton(tool)),
    ];
  }

  #commandButton(command) {
    const play = () => {
      if (this.branch.unsent.length) return; // These commands are for the state before that step.
      this.#reset();
      return this.branch.step(command);
    };
    return button("command", command, withErrorBanner(play));
  }

  #toolButton(tool) {
    const choice = button("tool", "", () => {
      this.toolForm = new ToolForm(tool, {
        onChange: (call) => (this.input.value = call),
        onCancel: () => this.#reset(),
      });
      this.update();
      this.branch.part(".suggestions").scrollTop = 0;
      (this.toolForm.firstControl ?? this.input).focus({ preventScroll: true });
    });
    choice.append(element("code", "", tool.name), " ", element("small", "", tool.description));
    choice.title = tool.description ?? "";
    return choice;
  }
}
