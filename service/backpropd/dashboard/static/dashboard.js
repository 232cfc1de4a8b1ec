// Keeps pages live, and sends forms and files without leaving the page. All markup comes from the server.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const byId = (id) => document.getElementById(id);
const main = byId("main");
const offline = byId("offline");
// Requests name this page's project, since another tab may choose another one at any time.
const { project } = document.body.dataset;

// Updates `node` in place to match `wanted`, keeping the focus, selections, checkboxes and typed text.
function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.dataset.chart) return node.setAttribute("data-chart", wanted.dataset.chart);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // Elements are matched by tag and id. They are never moved, because moving one drops its focus.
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
    patch(old, child);
    next = old.nextSibling;
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// Copies the elements named in `ids` from `page`. If it lacks any, as the sign-in page does, replaces all of <main>.
function show(page, ids) {
  const parts = ids.split(" ").map((id) => [byId(id), page.getElementById(id)]);
  const fits = parts.flat().every(Boolean);
  if (!fits || ids === "main") document.title = page.title;
  for (const [part, wanted] of fits ? parts : [[main, page.getElementById("main")]]) patch(part, wanted);
  syncControls();
}

// Updates everything that depends on the state of the controls.
function syncControls() {
  const compare = byId("compare");
  const file = byId("file");
  if (compare) {
    const ticked = [...new FormData(compare)].length;
    compare.querySelector("button").disabled = ticked < 2 || ticked > compare.dataset.most;
  }
  if (byId("pending")) {
    const isPending = readingOf(fieldsOf(byId("upload"))) !== readingOf(byId("upload").dataset.applied);
    byId("pending").hidden = !isPending;
    for (const button of all("button:not([type])", byId("train"))) button.disabled = isPending;
  }
  showAnswerOptions();
  if (file) byId("file-name").textContent = file.files[0]?.name ?? "";
  byId("try")?.classList.toggle("stale", fieldsOf(byId("row")).toString() !== answeredRow);
  for (const list of all("[data-fills]")) list.selectedIndex = -1; // so that any choice fires an input event
  if (all("[data-chart]").length) import(document.body.dataset.charts).then((charts) => charts.draw());
}

// The same for two forms that would read a file alike.
function readingOf(fields) {
  const lines = [...new URLSearchParams(fields)].flatMap(([name, text]) =>
    text.split("\n").filter((line) => line.trim()).map((line) => `${name}=${line.trim()}`),
  );
  return [...new Set(lines)].sort().join("\n");
}

// Choices
//
// What a visitor has chosen lives in the address, from which the server fills in the page. So it outlasts an error,
// a reload and Back. A form lists the fields to keep. Columns go by name, which holds for another reading of the table.

const keeps = (form, control) => Boolean(control.name) && form.dataset.kept.split(" ").includes(control.name);

function choicesIn(forms) {
  const choices = new URLSearchParams();
  for (const form of forms) {
    for (const control of form.elements) {
      if (!keeps(form, control) || (control.type === "checkbox" && !control.checked)) continue;
      const text = (control.selectedOptions?.[0] ?? control).dataset.column ?? control.value;
      if (text === (control.dataset.default ?? "")) continue;
      for (const line of control.matches("textarea") ? text.split("\n") : [text]) choices.append(control.name, line);
    }
  }
  return choices;
}

function keepChoices() {
  const address = new URL(location);
  const chosenProject = address.searchParams.get("project");
  address.search = choicesIn(all("form[data-kept]"));
  if (chosenProject) address.searchParams.set("project", chosenProject);
  history.replaceState(null, "", address);
}

// A page has one threshold or interval. Its fields and its slider only show what the address has.
function showAnswerOptions() {
  const choices = new URLSearchParams(location.search);
  for (const field of all("input[data-default]")) field.value = choices.get(field.name) ?? field.dataset.default;
  if (!byId("slider")) return;
  const threshold = Number(choices.get("threshold") || byId("thresholds").dataset.default);
  const steps = all("[data-threshold]");
  for (const step of steps) step.hidden = Number(step.dataset.threshold) !== threshold;
  byId("unscored").hidden = steps.some((step) => !step.hidden);
  byId("slider").value = steps.filter((step) => step.dataset.threshold < threshold).length;
}

function onChosen(control) {
  if (control.matches("input[data-default]")) {
    for (const field of all(`input[data-default][name=${control.name}]`)) field.value = control.value;
  }
  if (all("form[data-kept]").some((form) => keeps(form, control))) keepChoices();
  if (control.dataset.redraws) redraw(control.dataset.redraws);
  syncControls();
}

async function redraw(ids) {
  const address = location.href;
  const response = await fetch(address, { headers: { "backprop-project": project } }).catch(() => null);
  const page = response && parse(await response.text());
  if (!page?.getElementById("main")) return location.reload();
  if (address === location.href) show(page, ids);
}

// Live pages

let formsSent = 0;

async function refresh() {
  const began = performance.now();
  const sent = formsSent;
  const isLive = () => main.hasAttribute("data-live") && !document.querySelector("form[aria-busy]");
  if ((isLive() || !offline.hidden) && !document.hidden) {
    try {
      const headers = { "backprop-project": project };
      const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(30_000) });
      const page = parse(await response.text());
      offline.hidden = response.status < 500;
      if (offline.hidden && isLive() && sent === formsSent) show(page, "main");
    } catch {
      offline.hidden = false;
    }
  }
  setTimeout(refresh, Math.max(700, Math.min(4 * (performance.now() - began), 10_000)));
}

// Stop refreshing the welcome page once its form is in use, or a new job would replace the form.
for (const type of ["focusin", "pointerdown", "change"]) {
  document.addEventListener(type, ({ target }) => target.closest("#upload") && main.removeAttribute("data-live"));
}

// Forms

const fieldsOf = (form, submitter) => new URLSearchParams(new FormData(form, submitter));
const pendingRequests = new WeakMap();
let answeredRow = byId("row") && fieldsOf(byId("row")).toString();

function send(form, submitter) {
  const fields = fieldsOf(form, submitter);
  const file = form.elements.file?.files[0];
  const address = new URL(submitter?.getAttribute("formaction") ?? form.action, location);
  address.searchParams.set("project", project);
  const { into, reveals } = { ...form.dataset, ...submitter?.dataset };
  const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
  const earlier = pendingRequests.get(form);
  pendingRequests.set(form, request);
  earlier?.abort();
  request.onloadend = async () => {
    if (pendingRequests.get(form) !== request) return;
    form.removeAttribute("aria-busy");
    if (file && !request.status && !(await file.slice(0, 1).text().then(() => true, () => false))) {
      form.elements.file.value = ""; // a browser will not read a file that changed after it was chosen
      syncControls();
      return form.reportValidity();
    }
    const [page, table] = splitResponse(request);
    offline.hidden = Boolean(page.getElementById("main"));
    if (!offline.hidden) {
      if (file && byId("cut")) byId("cut").hidden = false;
      return;
    }
    const arrived = new URL(request.responseURL);
    if (file && arrived.pathname !== address.pathname) return showUploadedDataset(file, arrived);
    if (![address.pathname, location.pathname].includes(arrived.pathname)) return location.assign(arrived);
    if (form.id === "row") answeredRow = fields.toString();
    show(page, into);
    const download = table && document.querySelector("[data-download]")?.dataset.download;
    if (download) save(table, download);
    document.querySelector("[aria-invalid]")?.focus();
    if (request.status === 200) byId(reveals)?.scrollIntoView({ block: submitter?.name === "turn" ? "start" : "nearest" });
  };
  formsSent += 1;
  form.setAttribute("aria-busy", "true");
  // The next press may come before the answer, and must go on from this one.
  if (submitter?.dataset.step) {
    const stage = Math.max(0, submitter.value);
    for (const button of all("[data-step]")) button.value = stage + Number(button.dataset.step);
  }
  if (file) {
    byId("cut").hidden = true;
    const bar = form.querySelector("progress");
    request.upload.onprogress = ({ loaded, total }) =>
      loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value");
    for (const [name, value] of [...fields, ["name", file.name], ["size", file.size]]) {
      if (value !== "") address.searchParams.append(name, value);
    }
    sentFile = fileKey(file);
  }
  request.open("POST", address);
  request.responseType = "arraybuffer";
  if (!file) request.send(fields);
  else if (file.size > form.dataset.mostBytes) request.send(null); // the server refuses it by its stated size
  else request.send(file);
}

// Returns the page and, for a download, the CSV. A download's body is the CSV, a zero byte, and then the page.
function splitResponse(request) {
  const bytes = new Uint8Array(request.response ?? 0);
  const end = request.getResponseHeader("content-type") === "application/octet-stream" ? bytes.indexOf(0) : -1;
  return [parse(new TextDecoder().decode(bytes.subarray(end + 1))), end >= 0 && bytes.subarray(0, end)];
}

function save(table, download) {
  // Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
  const href = URL.createObjectURL(new Blob(["\ufeff", table], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.into) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") && !form.hasAttribute("data-repeatable")) return;
  if (!form.dataset.confirm || confirm(form.dataset.confirm)) send(form, event.submitter);
});

// Ignore the second click of a double click: the first may have put another control under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("a, button") && !event.target.closest("[data-repeatable]")) {
    event.preventDefault();
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.fills) byId(target.dataset.fills).value = target.value;
  if (target.closest("#sample")) target.form.elements.origin.value = "";
  if (target.id !== "slider") return onChosen(target);
  byId("threshold").value = all("[data-threshold]")[target.value].dataset.threshold;
  onChosen(byId("threshold"));
});

function reveal(control) {
  for (let details = control; (details = details.parentNode.closest("details")); ) details.open = true;
}

document.addEventListener("invalid", ({ target }) => reveal(target), true);

// A remedy's button fills in its field. A remedy names a column, but a <select> of columns holds their positions.
document.addEventListener("click", ({ target }) => {
  const remedy = target.closest("[data-sets]");
  const field = remedy && byId(remedy.dataset.sets);
  if (!field) return;
  const { value } = [...(field.options ?? [])].find((option) => option.text === remedy.value) ?? remedy;
  const kept = field.matches("textarea") ? field.value.split("\n") : [];
  if (value) field.value = [...new Set([...kept, ...value.split("\n")])].filter(Boolean).join("\n");
  field.closest(".field").classList.add("marked");
  reveal(field);
  field.focus();
  onChosen(field);
});

// The columns may be on another of the table's pages, so the server ticks them.
document.addEventListener("click", ({ target }) => {
  const remedy = target.closest("[data-leaves-out]");
  if (!remedy) return;
  if (!remedy.value) return byId("columns").scrollIntoView();
  keepChoices();
  const choices = new URLSearchParams(location.search);
  for (const column of remedy.value.split("\n")) choices.append("drop", column);
  location.search = choices;
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const sample = target.parentNode.querySelector("label:has(:checked) + pre");
  if (!navigator.clipboard) return getSelection().selectAllChildren(sample); // over plain HTTP
  await navigator.clipboard.writeText(sample.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.metaKey || event.shiftKey || event.target.matches("input, select, textarea")) return;
  const button = all("[data-key]").find((button) => button.dataset.key === event.key);
  if (button) event.preventDefault();
  button?.click();
});

// Files

const fileKey = (file) => [file.name, file.size, file.lastModified].join();
let sentFile;

// Clears the reading options when a different file is chosen, because they could misread it.
function onFileChosen({ files: [file], form }) {
  const isAnother = sentFile ? sentFile !== fileKey(file) : ![file.name, ""].includes(form.dataset.file);
  if (isAnother) for (const field of all("[data-reading] :is(input, select, textarea)")) field.value = "";
  main.removeAttribute("data-live");
  if (!form.hasAttribute("data-waits")) return form.requestSubmit();
  byId("result")?.remove();
}

let shownPath = location.pathname;
addEventListener("popstate", () => location.pathname !== shownPath && location.reload());

// Shows the new dataset's page without a reload, so that the file stays selected and can be read with other options.
async function showUploadedDataset(file, address) {
  address.search = choicesIn(all("#train"));
  const response = await fetch(address, { headers: { "backprop-project": project } }).catch(() => null);
  if (!response?.ok) return location.assign(address);
  const page = parse(await response.text());
  history[address.pathname === location.pathname ? "replaceState" : "pushState"](null, "", address);
  shownPath = address.pathname;
  main.replaceChildren();
  patch(document.querySelector(".top"), page.querySelector(".top"));
  show(page, "main");
  const transfer = new DataTransfer();
  transfer.items.add(file);
  if (byId("file")) byId("file").files = transfer.files;
  scrollTo(0, 0);
  syncControls();
}

document.addEventListener("change", ({ target }) => {
  if (target.files?.length) onFileChosen(target);
  syncControls();
});

document.addEventListener("click", ({ target }) => {
  if (target.type !== "file") return;
  target.value = ""; // otherwise choosing the same file again, after fixing it, fires no change event
  syncControls();
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const input = byId("file");
    if (!input || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    input.parentNode.classList.toggle("over", type === "dragover");
    if (type !== "drop") return;
    input.files = event.dataTransfer.files;
    reveal(input);
    input.parentNode.scrollIntoView({ block: "nearest" });
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });
}

addEventListener("pageshow", syncControls);
const linked = byId(location.hash.slice(1)); // the field that a remedy on another page is about
if (linked?.matches(".field > *")) {
  linked.closest(".field").classList.add("marked");
  reveal(linked);
  linked.focus();
}
syncControls();
setTimeout(refresh, 400);
