// The policy in each format that can hold it, and the report.

const FORMATS = {
  lexci: ["lexci", "The policy as lexci keeps it, for lexci eval and for Python."],
  c: ["C", "C99 source that compiles on its own, with a self-test, as a ZIP file."],
  blob: ["Blob", "For lexci's C runtime, so that a device needs no reflashing."],
  onnx: ["ONNX", "For ONNX Runtime and the tools that import ONNX."],
  tflite: ["TFLite", "In float32, for LiteRT and TFLite Micro."],
  tflite_int8: ["TFLite int8", "With int8 layers: smaller, and an approximation."],
  table: ["Lookup table", "A CSV file to interpolate in: an approximation."],
  lexci2: ["LExCI 2", "The byte list for LExCI 2's Simulink block."],
  report: ["Report", "One HTML file about the run as it stands, to keep or to send."],
};
const downloads = { policy: null, member: 0, formats: null, problem: "", isAsking: false, making: null, remarks: new Map() };

const memberName = () => downloads.policy?.names?.[downloads.member];  // of a run with several policies

function chooseMember(member) {
  Object.assign(downloads, { member, formats: null, problem: "", remarks: new Map() });
  showDownloads();
  askForFormats();
}

function offerPolicy(policy) {
  downloads.policy = policy;
  showDownloads();
  if (isInView("downloads")) askForFormats();
}

// Finding them takes a process and some seconds, so it waits until somebody looks.
async function askForFormats() {
  if (!downloads.policy || downloads.formats || downloads.isAsking) return;
  downloads.isAsking = true;
  try {
    const policy = memberName(), { formats } = await ask("formats", { policy }, 300);
    if (policy === memberName()) downloads.formats = formats;
  } catch (error) {
    downloads.problem = error.message;
    await sleep(10000);
  }
  downloads.isAsking = false;
  showDownloads();
}

async function download(format) {
  downloads.making = format;
  showDownloads();
  try {
    const policy = format === "report" ? null : memberName();
    const { name, content, remarks } = await ask(`download/${format}`, { policy }, 3600);
    const link = el("a", { href: URL.createObjectURL(content), download: [run.name, policy, name].filter(Boolean).join("-") });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
    downloads.remarks.set(format, span("", [`Downloaded at ${clock(Date.now() / 1000)}.`, ...remarks].join(" ")));
  } catch (error) {
    downloads.remarks.set(format, span("problem", `✕ ${sentence(error.message)}`));
  }
  downloads.making = null;
  showDownloads();
}

function showDownloads() {
  const { policy, formats, making, remarks, problem } = downloads, nameOf = (format) => FORMATS[format]?.[0] ?? format;
  const all = policy ? formats ?? [["lexci", ""]] : [], refused = all.filter(([, why]) => why);
  const rows = (names) => div("scroll", el("table", {}, names.map((format) => el("tr", {},
    el("td", {}, button(making === format ? "Making it…" : nameOf(format), () => download(format), { id: `download ${format}`, ariaLabel: `Download ${nameOf(format)}`, off: !!making })),
    el("td", {}, FORMATS[format]?.[1], div("soft", remarks.get(format)?.cloneNode(true)))))));
  patch(byId("downloads"), head("Downloads"), rows(["report"]),
    el("h3", {}, policy?.which === "latest" ? "The latest policy" : "The best policy"),
    policy?.names && div("control", policy.names.map((name, i) => button(name, () => chooseMember(i), { id: `policy ${name}`, ariaPressed: `${i === downloads.member}`, off: !!making }))),
    note(!policy ? "The run has saved no policy yet."
      : `Version ${policy.version}. ${policy.which === "latest" ? "No round has made one the best yet. " : ""}Each export is checked on the run's episodes before you get it.`),
    rows(all.filter(([, why]) => !why).map(([format]) => format)),
    policy && !formats && note(problem ? sentence(problem) : "Finding the other formats that can hold it…"),
    refused.length > 0 && el("ul", { className: "small" }, refused.map(([format, why]) => el("li", {}, `Not as ${nameOf(format)}: ${why.replace(/; choose .*/, "")}.`))));
}
