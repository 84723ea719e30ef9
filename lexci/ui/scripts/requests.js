// Asking the server, and telling the user how an act went.

const TOKEN = new URLSearchParams(location.search).get("token");
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// A failure has the HTTP status, or none where the server gave no answer.
async function request(path, query, seconds, options) {
  const asked = Object.entries({ ...query, token: TOKEN }).filter(([, value]) => known(value));
  const abort = new AbortController(), timer = setTimeout(() => abort.abort(), 1000 * seconds);
  try {
    const response = await fetch(`${path}?${new URLSearchParams(asked)}`, { signal: abort.signal, ...options });
    if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
    const download = response.headers.get("Lexci-Download");
    return download ? { ...JSON.parse(download), content: await response.blob() } : await response.json();
  } catch (error) {
    throw error.status ? error : new Error(abort.signal.aborted ? "no answer came in time" : "lexci ui does not answer");
  } finally {
    clearTimeout(timer);
  }
}

const ask = (path, query = {}, seconds = 60) => request(path, query, seconds);
const tell = (path, body) => request(path, {}, 15, { method: "POST", body: JSON.stringify(body) });

// Calls `step` again and again, while the page can be seen. The result makes the next call come at once.
function repeat(seconds, step) {
  let hurried = false, wake = () => {};
  const hurry = () => ((hurried = true), wake());
  document.addEventListener("visibilitychange", hurry);
  (async () => {
    for (await sleep(0); ; ) {
      const due = performance.now() + 1000 * seconds;
      hurried = false;
      if (!document.hidden) await step().catch(reportError);
      if (!hurried) await new Promise((go) => setTimeout((wake = go), due - performance.now()));
    }
  })();
  return hurry;
}

let message = null;  // a failure stays until it is dismissed

function say(text, tone = "") {
  const own = (message = text && { text, tone });
  showAlerts();
  if (text && !tone) setTimeout(() => message === own && say(null), 4000);
}
