// Calls to the gateway. The token stays in this tab, and travels in a header alone.

const TIMEOUT_MS = 5000;
const STORED_AS = "fixsafe-token";

export class Refusal extends Error {
  constructor(status, message, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const token = {
  get: () => sessionStorage.getItem(STORED_AS),
  set: (text) => sessionStorage.setItem(STORED_AS, text.trim()),
  forget: () => sessionStorage.removeItem(STORED_AS),
};

export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  if (/^[!-~]+$/.test(given)) token.set(given);
}

async function call(path, options) {
  const response = await fetch(`v1/${path}`, {
    ...options,
    headers: { Authorization: `Bearer ${token.get()}` },
    cache: "no-store",
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.message, body.error);
  return body;
}

export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });
// A browser would take the keys `.` and `..` out of the path.
export const orderPath = ({ key }) => `orders/${/^\.\.?$/.test(key) ? "~" : ""}${encodeURIComponent(key)}`;
