// Calls the node's API.

export const notRunning = "Not running";

// request returns the API's response. If there is none it throws notRunning, and if it is a refusal, the reason.
export async function request(route, options) {
  // The page's own URL may hold the token as a password, which fetch refuses.
  const response = await fetch(new URL(route, location.origin + location.pathname), options).catch(() => {
    throw new Error(notRunning);
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error?.message ?? error ?? `The API answered ${response.status}`);
}

export const about = (node) => `node=${encodeURIComponent(node?.id ?? "")}`;
