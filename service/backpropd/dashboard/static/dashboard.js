// Keeps pages live, sends forms without leaving the page, and draws charts. All markup comes from the server.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const main = document.getElementById("main");
const offline = document.getElementById("offline");

// Makes `node` look like `wanted` while keeping focus, selections, ticks and what was typed.
function patch(node, wanted, spared) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node === spared) return;
  if (node.dataset.chart) return node.setAttribute("data-chart", wanted.dataset.chart);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // Elements are matched by tag and id, and stay where they are: moving one would take its focus.
  const kind = (child) => `${child.nodeName}#${child.id ?? ""}`;
  let next = node.firstChild;
  for (const child of [...wanted.childNodes]) {
    let old = next;
    while (old && child.tagName && kind(old) !== kind(child)) old = old.nextSibling;
    if (!old || kind(old) !== kind(child)) {
      node.insertBefore(child, next);
      continue;
    }
    while (next !== old) next = discard(next);
    patch(old, child, spared);
    next = old.nextSibling;
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function show(page, id, spared) {
  const part = page.getElementById(id);
  if (!part || id === "main") document.title = page.title;
  patch(part ? document.getElementById(id) : main, part ?? page.getElementById("main"), spared);
  settle();
}

function settle() {
  const compare = document.getElementById("compare");
  if (compare) {
    const ticked = new FormData(compare).getAll("job").length;
    compare.querySelector("button").disabled = ticked < 2 || ticked > compare.dataset.most;
  }
  drawCharts();
}

// Live pages

let formsSent = 0;

async function refresh() {
  const [began, sent] = [performance.now(), formsSent];
  if (main.hasAttribute("data-live") && !document.hidden && !document.querySelector("form[aria-busy]")) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
      const page = parse(await response.text());
      offline.hidden = response.status < 500;
      if (offline.hidden && sent === formsSent) show(page, "main", document.getElementById("upload"));
    } catch {
      offline.hidden = false;
    }
  }
  setTimeout(refresh, Math.max(700, Math.min(4 * (performance.now() - began), 10_000)));
}

// Forms

function send(form, submitter) {
  const [fields, file] = [new URLSearchParams(new FormData(form, submitter)), form.elements.file?.files[0]];
  const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
  request.onloadend = async () => {
    form.removeAttribute("aria-busy");
    if (file && !request.status && !(await file.slice(0, 1).text().then(() => true, () => false))) {
      form.elements.file.value = ""; // a browser will not read a file that changed after it was chosen
      return form.reportValidity();
    }
    const page = parse(request.responseText);
    offline.hidden = Boolean(page.getElementById("main"));
    if (!offline.hidden) return;
    const [arrived, asked] = [new URL(request.responseURL), new URL(form.action)];
    if (![asked.pathname, location.pathname].includes(arrived.pathname)) return location.assign(arrived);
    show(page, form.dataset.into);
    document.querySelector("[aria-invalid]")?.focus();
    if (form.dataset.into === "try" && request.status === 200) {
      document.getElementById("answer").scrollIntoView({ block: "nearest" });
    }
  };
  formsSent += 1;
  form.setAttribute("aria-busy", "true");
  if (!file) {
    request.open("POST", form.action);
    return request.send(fields);
  }
  const bar = form.querySelector("progress");
  request.upload.onprogress = ({ loaded, total }) =>
    loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value");
  fields.set("name", file.name);
  fields.set("size", file.size);
  request.open("POST", `${form.action}?${fields}`);
  request.send(file.size > form.dataset.mostBytes ? null : file);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.into) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  send(form, event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.files?.length) target.form.requestSubmit();
  settle();
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const input = document.getElementById("file");
    if (!input || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    input.parentNode.classList.toggle("over", type === "dragover");
    if (type !== "drop") return;
    input.files = event.dataTransfer.files;
    input.form.requestSubmit();
  });
}

document.addEventListener("click", async ({ target }) => {
  if (target.type === "file") target.value = ""; // or choosing the same file, now mended, would be no change
  if (!target.matches("[data-copy]")) return;
  const sample = target.parentNode.querySelector("label:has(:checked) + pre");
  if (!navigator.clipboard) return getSelection().selectAllChildren(sample); // over plain HTTP
  await navigator.clipboard.writeText(sample.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.metaKey || event.target.matches("input, select, .scroll")) return;
  all("[data-key]").find((button) => button.dataset.key === event.key)?.click();
});

// Charts

const dark = matchMedia("(prefers-color-scheme: dark)");
const drawn = new WeakMap();
let plotly;

async function drawCharts() {
  if (!all("[data-chart]").length) return;
  await (plotly ??= new Promise((onload) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly, onload });
    document.head.append(script);
  }));
  for (const element of all("[data-chart]")) {
    const look = [dark.matches, element.clientWidth, element.dataset.chart].join();
    if (drawn.get(element) === look) continue;
    drawn.set(element, look);
    const chart = JSON.parse(element.dataset.chart);
    const [traces, layout] = chart.lines ? curves(chart) : scatter(chart);
    const size = { width: element.clientWidth, height: element.clientHeight };
    Plotly.react(element, traces, { ...frame(), ...size, ...layout }, { displayModeBar: false });
  }
}

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

const frame = () => ({
  margin: { l: 8, r: 12, t: 22, b: 8 },
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
  hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), font: { color: colour("ink") } },
  paper_bgcolor: colour("card"),
  plot_bgcolor: colour("card"),
  showlegend: false,
  dragmode: false,
});

const axis = (title, more) => ({
  title: { text: title, font: { size: 12 }, standoff: 8 },
  gridcolor: colour("line"),
  ticklabelstandoff: 6,
  zeroline: false,
  automargin: true,
  fixedrange: true,
  nticks: 7,
  ...more,
});

function curves({ lines, marks, scale }) {
  const last = Math.max(...lines.map((line) => line.x.at(-1)));
  const traces = lines.map(({ name, x, y, ...line }) => ({
    name,
    x,
    y,
    mode: x.length > 12 ? "lines" : "lines+markers",
    line: { color: colour(`series${line.colour}`), width: x.length > 300 ? 1.25 : 2 },
    hovertemplate: scale === "percent" ? "%{y:.2%}" : "%{y:.4~g}",
  }));
  const markColour = (mark) => colour(mark.label === "best" ? "ink" : "muted");
  const layout = {
    hovermode: "x unified",
    xaxis: axis("epoch", { showgrid: false, tickformat: ",d", spikethickness: -2, spikecolor: colour("edge") }),
    yaxis: axis("", { type: scale === "log" ? "log" : "linear", tickformat: scale === "percent" ? ".2~%" : ",~g" }),
    shapes: marks.map((mark) => ({
      ...{ type: "line", x0: mark.x, x1: mark.x, yref: "paper", y0: 0, y1: 1 },
      line: { color: markColour(mark), width: 1, dash: mark.label === "best" ? "dot" : "dash" },
    })),
    // The two kinds of label stand at different heights, so that they never collide.
    annotations: marks.map((mark) => ({
      ...{ text: mark.label, x: mark.x, yref: "paper", y: 1, showarrow: false, font: { color: markColour(mark) } },
      yanchor: mark.label === "best" ? "bottom" : "top",
      xanchor: mark.x > 0.8 * last ? "right" : "left",
    })),
  };
  if (last < 8) layout.xaxis.dtick = 1;
  const values = lines.flatMap((line) => line.y);
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  const powers = { dtick: Math.ceil(decades / 7), tickformat: "", exponentformat: "power" };
  if (scale === "log") Object.assign(layout.yaxis, decades < 2.5 ? { dtick: "D2" } : powers);
  return [traces, layout];
}

function scatter({ actual, predicted }) {
  const ends = [Math.min, Math.max].map((end) => end(...actual, ...predicted));
  const points = {
    x: actual,
    y: predicted,
    mode: "markers",
    marker: { color: colour("series0"), size: 6, opacity: 0.6 },
    hovertemplate: "actual %{x:,.5~g}<br>predicted %{y:,.5~g}<extra></extra>",
  };
  const exact = { x: ends, y: ends, mode: "lines", hoverinfo: "skip", line: { color: colour("muted"), width: 1 } };
  return [[exact, points], { xaxis: axis("actual"), yaxis: axis("predicted") }];
}

dark.addEventListener("change", drawCharts);
addEventListener("resize", drawCharts);
addEventListener("pageshow", settle);
settle();
setTimeout(refresh, 400);
