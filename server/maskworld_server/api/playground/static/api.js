// Calls the server that this page came from. The key stays in memory.

const TIMEOUT_MS = 120_000;
const UNREACHABLE = "The server is not answering. Check that it is running, then try again.";
const EXPIRED = "The episode was idle for too long, and has expired on the server.";
const NOT_FOUND = "The server has no such episode.";
const OUTAGES = ["unreachable", "unauthorized", "overloaded", "store_failed"];

let key = "";

export function useKey(newKey) {
  key = newKey.trim();
}

// Throws an Error whose `message` is for people, and whose `code` is the server's or "unreachable".
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (/[^ -~]/.test(key)) throw failure({ code: "unauthorized" }); // No header could carry it.
  if (key) headers.Authorization = `Bearer ${key}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let response, reply;
  try {
    response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body), signal });
    reply = await response.json();
  } catch {
    throw failure({ code: "unreachable" });
  }
  if (response.ok) return reply;
  throw failure(reply?.error?.code ? reply.error : { code: "unreachable" });
}

export function isGone(error) {
  return error.code === "episode_not_found" || error.code === "episode_expired";
}

// An outage may pass, and says nothing about the episode that was asked for.
export function isOutage(error) {
  return OUTAGES.includes(error.code);
}

function failure(problem) {
  let { message } = problem;
  if (problem.code === "unreachable") message = UNREACHABLE;
  if (problem.code === "episode_expired") message = EXPIRED;
  if (problem.code === "episode_not_found") message = NOT_FOUND;
  if (problem.code === "unauthorized") {
    message = key ? "That API key is wrong. Check it and try again." : "This server needs an API key.";
  }
  return Object.assign(new Error(message), { code: problem.code });
}
