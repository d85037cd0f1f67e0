// Shows a branch's state: first what the last step changed, then what differs from its parent's
// state, and then the rest.

import { element } from "./dom.js";

const MAX_FACTS_SHOWN = 300;
const COMMA = ", "; // It parts the items of a list, and the fields of a record.

export function showFacts(panel, { facts, previousFacts }, parent) {
  const parentFacts = parent?.facts ?? facts;
  const names = Object.keys({ ...facts, ...previousFacts, ...parentFacts });
  const changed = new Set(names.filter((name) => facts[name] !== previousFacts[name]));
  const differing = new Set(names.filter((name) => facts[name] !== parentFacts[name]));
  const ordered = [...new Set([...changed, ...differing, ...Object.keys(facts)])];

  const rows = ordered.slice(0, MAX_FACTS_SHOWN).flatMap((name) => {
    let kind = differing.has(name) ? "differs" : "";
    if (changed.has(name)) kind = "changed";
    const text = facts[name] ?? "none";
    const value = element("dd", kind, "");
    value.append(...withNewItemsInBold(text, (changed.has(name) ? previousFacts : parentFacts)[name]));
    if (changed.has(name) && name in previousFacts) {
      value.append(element("del", "", withoutSharedItems(previousFacts[name], text)));
    }
    if (differing.has(name)) {
      const theirs = withoutSharedItems(parentFacts[name] ?? "none", text);
      value.append(element("small", "", `in ${parent.name}: ${theirs}`));
    }
    return [element("dt", kind, name), value];
  });
  const hidden = ordered.length - MAX_FACTS_SHOWN;
  if (hidden > 0) rows.push(element("dt", "", "…"), element("dd", "", `${hidden} more`));
  panel.querySelector("dl").replaceChildren(...rows);

  const counts = [`${changed.size} changed`];
  if (parent?.facts) counts.push(`${differing.size} unlike ${parent.name}`);
  panel.querySelector("summary small").textContent = counts.join(" · ");
}

function withNewItemsInBold(text, other = "") {
  const known = new Set(other.split(COMMA));
  const items = text.split(COMMA).map((item) => (known.has(item) ? item : element("b", "", item)));
  return items.flatMap((item) => [COMMA, item]).slice(1);
}

// Shortens each run of items that `other` also has to an ellipsis, so that the difference shows.
function withoutSharedItems(text, other) {
  const shared = new Set(other.split(COMMA));
  const items = text.split(COMMA).map((item) => (shared.has(item) ? "…" : item));
  return items.filter((item, index) => item !== "…" || items[index - 1] !== "…").join(COMMA);
}
