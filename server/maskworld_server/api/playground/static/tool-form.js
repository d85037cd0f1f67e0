// Builds a form for one tool's arguments from its JSON Schema. The form writes the call as JSON text.

import { button, element } from "./dom.js";

export class ToolForm {
  constructor(tool, { onChange, onCancel }) {
    const parameters = tool.parameters ?? {};
    const required = parameters.required ?? [];
    this.name = tool.name;
    this.fields = Object.entries(parameters.properties ?? {}).map(
      ([name, schema]) => new Field(name, branchesOf(schema, parameters), required.includes(name)),
    );

    const heading = element("div", "tool-heading", "");
    heading.append(element("code", "", tool.name), button("", "All tools", onCancel));
    this.root = element("div", "tool-form", "");
    this.root.append(heading, element("p", "hint", tool.description));
    this.root.append(...this.fields.map((field) => field.root));
    this.root.oninput = () => onChange(this.#call());
    this.firstControl = this.fields[0]?.control;
    onChange(this.#call());
  }

  // The call is joined as text, since JSON.parse would round an integer above 2^53.
  #call() {
    const members = this.fields
      .map((field) => [JSON.stringify(field.name), field.json()])
      .filter(([, value]) => value !== null)
      .map((member) => member.join(": "));
    return `{"name": ${JSON.stringify(this.name)}, "arguments": {${members.join(", ")}}}`;
  }
}

class Field {
  constructor(name, schemas, isRequired) {
    const declared = (keyword) => schemas.find((schema) => keyword in schema)?.[keyword];
    const types = [...new Set(schemas.flatMap((schema) => schema.type ?? []))];
    Object.assign(this, { name, isRequired, types: types.filter((type) => type !== "null") });

    this.control = this.#control(declared("enum"));
    const fallback = declared("default") ?? null;
    if (fallback !== null) this.control.placeholder = JSON.stringify(fallback);
    const kind = `${this.types.join(" or ") || "any"}, ${isRequired ? "required" : "optional"}`;
    const caption = element("span", "", `${name} `);
    caption.append(element("small", "", kind));
    this.root = element("label", "", "");
    this.root.append(caption, this.control, element("small", "", declared("description") ?? ""));
  }

  // Returns the value as JSON text, or null to leave the argument out.
  json() {
    const text = this.control.value;
    this.control.setCustomValidity("");
    if (this.control.tagName === "SELECT") return text || null;
    if (text === "") return this.isRequired && this.types.includes("string") ? '""' : null;
    const type = jsonType(text);
    if (type !== "string" && this.#accepts(type)) return text.trim();
    if (this.control.type === "number") return String(this.control.valueAsNumber); // As for ".5".
    if (!this.#accepts("string")) {
      this.control.setCustomValidity(`Write a JSON ${this.types.join(" or ")}.`);
    }
    return JSON.stringify(text);
  }

  #accepts(type) {
    if (!this.types.length) return type !== null;
    return this.types.includes(type) || (type === "number" && this.types.includes("integer"));
  }

  #control(choices) {
    const isOnly = (...types) =>
      this.types.length > 0 && this.types.every((type) => types.includes(type));
    if (choices || isOnly("boolean")) {
      const select = document.createElement("select");
      const option = (value) => new Option(String(value), JSON.stringify(value));
      select.append(new Option("", ""), ...(choices ?? [true, false]).map(option));
      return select;
    }
    if (isOnly("array", "object")) {
      const placeholder = isOnly("array") ? "[…]" : "{…}";
      return Object.assign(document.createElement("textarea"), { rows: 2, placeholder });
    }
    const input = Object.assign(document.createElement("input"), { autocomplete: "off" });
    if (isOnly("integer", "number")) {
      Object.assign(input, { type: "number", step: isOnly("integer") ? "1" : "any" });
    }
    return input;
  }
}

// Returns the schema, and all that it refers to or combines.
function branchesOf(schema, root) {
  const found = new Set([schema]);
  for (const node of found) {
    for (const keyword of ["anyOf", "oneOf", "allOf"]) {
      for (const branch of node?.[keyword] ?? []) found.add(branch);
    }
    const path = node?.$ref?.split("/").slice(1);
    if (path) found.add(path.reduce((parent, key) => parent?.[key], root));
  }
  return [...found].filter((node) => node && typeof node === "object");
}

// Returns the JSON Schema type of the value that `text` spells, or null if it is not JSON.
function jsonType(text) {
  try {
    const value = JSON.parse(text);
    if (value === null) return "null";
    return Array.isArray(value) ? "array" : typeof value;
  } catch {
    return null;
  }
}
