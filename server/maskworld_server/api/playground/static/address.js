// What the page keeps across a reload.
//
// The URL's fragment lists the open branches, as `#A=ID&B=ID.A.3`, where B was forked from A at
// step 3. The tab's history entry holds what the server cannot give back, such as the forms' values.

const BRANCH = /^(?:(?<name>[A-Z]\d*)=)?(?<id>[\w-]{1,128})(?:\.(?<parent>[A-Z]\d*)\.(?<step>\d+))?$/;

// Returns the branches that the fragment lists, and the parts of it that mean nothing.
export function readAddress() {
  const saved = [];
  const unknown = [];
  for (const part of location.hash.slice(1).split("&").filter(Boolean)) {
    const { name, id, parent, step } = part.match(BRANCH)?.groups ?? {};
    if (!id) unknown.push(part);
    else saved.push({ name, id, origin: parent ? { parent, step } : null, ...recall("branches")?.[id] });
  }
  return { saved, unknown };
}

export function writeAddress(branches) {
  const parts = branches.map(({ name, id, origin }) =>
    origin ? `${name}=${id}.${origin.parent}.${origin.step}` : `${name}=${id}`,
  );
  history.replaceState(history.state, "", `#${parts.join("&")}`);
  const extras = branches.map(({ id, settings, steering }) => [id, { settings, edits: steering.edits }]);
  remember("branches", Object.fromEntries(extras));
}

export function remember(key, value) {
  history.replaceState({ ...history.state, [key]: value }, "");
}

export function recall(key) {
  return history.state?.[key];
}
