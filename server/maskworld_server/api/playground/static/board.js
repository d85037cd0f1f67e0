// The branches on the page.
//
// The page never deletes an episode, since another tab or a program may be playing it. An episode
// that nobody plays expires on the server.

import { writeAddress } from "./address.js";
import { button } from "./dom.js";

export const branches = [];
const closed = []; // Each has a branch and the place where it stood. The latest comes last.

export function unusedName() {
  const known = [...branches, ...closed.map(({ branch }) => branch)];
  const taken = new Set(known.flatMap(({ name, origin }) => [name, origin?.parent]));
  for (let index = 0; ; index++) {
    const lap = Math.floor(index / 26);
    const name = String.fromCharCode(65 + (index % 26)) + (lap ? lap + 1 : "");
    if (!taken.has(name)) return name;
  }
}

export function named(name) {
  return branches.find((branch) => branch.name === name);
}

export function add(branch, place = branches.length) {
  document.getElementById("branches").insertBefore(branch.root, branches[place]?.root ?? null);
  branches.splice(place, 0, branch);
  update();
}

export function remove(branch) {
  branches.splice(branches.indexOf(branch), 1);
  branch.root.remove();
  update();
}

// Removes a branch, and offers to bring it back.
export function close(branch) {
  closed.push({ branch, place: branches.indexOf(branch) });
  remove(branch);
  document.querySelector("#tabs .undo").focus({ preventScroll: true });
}

// Takes every branch off the page, and leaves the URL alone.
export function clear() {
  for (const branch of branches.splice(0)) branch.root.remove();
  closed.length = 0;
}

export function save() {
  writeAddress(branches);
}

// A fork is compared with its parent, as long as that is open.
export function compareFacts() {
  for (const branch of branches) branch.showFacts(named(branch.origin?.parent));
}

function undoClose() {
  const { branch, place } = closed.pop();
  add(branch, place);
  branch.reveal();
}

function update() {
  save();
  const tabs = branches.map((branch) => button("", branch.name, () => branch.reveal()));
  const undo = closed.slice(-1).map(({ branch }) => button("undo", `Undo closing ${branch.name}`, undoClose));
  document.getElementById("tabs").replaceChildren(...undo, ...tabs);
  compareFacts();
}
