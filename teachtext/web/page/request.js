/** Fetch, and throw an error whose message a person can act on. */
export async function request(url, signal) {
  let response;
  try {
    response = await fetch(url, { signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server does not answer. Is teachtext serve still running?");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const { status } = response;
  throw Object.assign(new Error(body.error ?? `The server answered with status ${status}.`), { status });
}

export const json = async (url, signal) => (await request(url, signal)).json();
