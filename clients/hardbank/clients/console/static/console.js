// Every page works without this. It refreshes live pages, and sends forms so that a refusal loses no input.

const SCRIPTED = "hardbank-script";
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const main = () => document.querySelector("main");

// What the server last sent for each live part, so that a part which has not changed is left alone.
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function dress() {
  for (const time of document.querySelectorAll("time")) {
    const local = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    time["relative" in time.dataset ? "title" : "textContent"] = local;
  }
  // A chart's labels and a list's options can hold no <time>.
  const styles = { day: { month: "short", day: "numeric" }, clock: { timeStyle: "short" }, full: { dateStyle: "medium", timeStyle: "short" } };
  for (const label of document.querySelectorAll("[data-moment]")) {
    const { moment, style, rest } = label.dataset;
    label.textContent = new Date(moment).toLocaleString(undefined, styles[style]) + rest;
  }
  for (const field of document.querySelectorAll("[data-when]")) {
    const [name, value] = field.dataset.when.split("=");
    field.hidden = field.closest("form").elements[name].value !== value;
  }
  // What a choice has hidden is neither checked nor sent.
  for (const part of document.querySelectorAll("[data-when], .if-calibrated")) {
    const isHidden = getComputedStyle(part).display === "none";
    for (const control of part.querySelectorAll("input, textarea")) control.disabled = isHidden;
  }
}

function isInUse(part) {
  return part.matches("select:focus") || part.querySelector(".menu[open], [aria-busy], :is(input, select, textarea):focus");
}

function update(fresh) {
  let whole = true;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || served.get(part.id) === part.outerHTML) continue;
    if (isInUse(old)) {
      whole = false;
      continue;
    }
    const focused = old.querySelector(":focus")?.outerHTML;
    served.set(part.id, part.outerHTML);
    old.replaceWith(part);
    [...part.querySelectorAll("a, button, summary")].find((each) => each.outerHTML === focused)?.focus({ preventScroll: true });
  }
  if (whole) {
    const { refresh = "", seen = "" } = fresh.querySelector("main").dataset;
    Object.assign(main().dataset, { refresh, seen });
  }
  dress();
}

async function keepFresh() {
  let took = 0;
  while (main().dataset.refresh) {
    // The figures of a large campaign are asked for less often.
    const wait = Math.max(main().dataset.refresh * 1000, Math.min(took * 4, 5000));
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (document.hidden) continue;
    const start = performance.now();
    const headers = { [SCRIPTED]: "1", "hardbank-seen": main().dataset.seen ?? "" };
    const reply = await fetch(location.href, { headers }).catch(() => null);
    const html = await reply?.text().catch(() => "");
    took = performance.now() - start;
    const answers = Boolean(reply) && reply.status < 500;
    if ("down" in main().dataset) {
      if (answers) return location.reload();
      continue;
    }
    document.getElementById("offline").hidden = answers;
    if (reply?.headers.has("location") || (reply?.status >= 400 && reply.status < 500)) return location.reload();
    if (reply?.status === 200 && html) update(parse(html));
  }
}

function send(form, submitter) {
  const data = new FormData(form, submitter);
  if (submitter?.matches("[data-asks-first]")) data.set("ask_first", "1"); // Without a script, going on would need the files again.
  const progress = form.querySelector("progress");
  const request = new XMLHttpRequest(); // fetch cannot tell how far an upload has come.
  request.open("POST", form.getAttribute("action"));
  request.setRequestHeader(SCRIPTED, "1");
  if (progress) {
    progress.hidden = false;
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.upload.onload = () => progress.removeAttribute("value");
  }
  request.send(form.enctype === "multipart/form-data" ? data : new URLSearchParams(data));
  return new Promise((resolve) => (request.onloadend = () => resolve(request)));
}

function unfold(control) {
  for (let fold = control.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// The first words of its label, or of its group's heading.
function labelOf(control) {
  const title = control.closest("fieldset, [role=radiogroup]") ?? control.labels[0];
  const texts = title && document.createNodeIterator(title, NodeFilter.SHOW_TEXT, (text) => Number(/\S/.test(text.data)));
  return (texts?.nextNode()?.data ?? control.ariaLabel).split(",")[0].trim();
}

// Marks the fields that a refusal is about, and links it to each.
function pointAt(controls, message) {
  const links = Object.assign(document.createElement("p"), { className: "actions pointers" });
  for (const control of controls.filter((each) => each && !each.disabled && each.type !== "hidden")) {
    unfold(control);
    control.ariaInvalid = "true";
    const link = Object.assign(document.createElement("button"), { type: "button", className: "small" });
    link.textContent = `Go to “${labelOf(control)}”`;
    link.onclick = () => control.focus();
    links.append(link);
  }
  if (links.firstChild) message.append(links);
}

// A browser will not send a file that has changed since it was chosen, so its field must be filled again.
async function changedFiles(form) {
  const changed = [];
  for (const control of form.querySelectorAll("[type=file]:enabled")) {
    for (const file of control.files) {
      const reader = file.stream().getReader();
      if (await reader.read().then(() => reader.cancel(), () => true)) changed.push({ control, name: file.name });
    }
  }
  return changed;
}

async function showProblem(form, slot, text) {
  const changed = text ? [] : await changedFiles(form);
  const problem = Object.assign(document.createElement("div"), { className: "callout red", role: "alert" });
  const message = problem.appendChild(document.createElement("div"));
  message.textContent = changed.length
    ? `${changed[0].name} has changed since you chose it. Choose it again, and the browser will send the new content.`
    : text || "The console does not answer. Nothing that you entered is lost.";
  const controls = [...new Set(changed.map((each) => each.control))];
  for (const control of controls) control.value = "";
  pointAt(controls, message);
  slot.replaceChildren(problem);
}

async function show(form, reply) {
  const fresh = parse(reply.responseText);
  const outcome = fresh.getElementById("outcome");
  const slot = form.querySelector(".slot") ?? document.getElementById("notices");
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  slot.toggleAttribute("data-of-settings", Boolean(outcome?.matches("[data-of-settings]")));
  if (outcome) {
    slot.replaceChildren(...(outcome.content ?? outcome).childNodes);
    const names = new Set(outcome.dataset.fields?.split(" "));
    pointAt([...names].map((name) => form.querySelector(`[name="${name}"]`)), slot.querySelector(".callout > div"));
  } else if (reply.status === 200) {
    document.body.replaceWith(fresh.body);
    return scrollTo(0, 0);
  } else {
    await showProblem(form, slot, reply.responseText);
  }
  slot.scrollIntoView({ block: "nearest" });
}

// Takes one part of the next page, so that a video beside it plays on.
async function swap(id, address) {
  const reply = await fetch(address, { headers: { [SCRIPTED]: "1" } }).catch(() => null);
  const part = reply && parse(await reply.text()).getElementById(id);
  if (part) document.getElementById(id).replaceWith(part);
  return Boolean(part);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  // A browser reads no refusal until it has sent every byte.
  const bytes = [...new FormData(form).values()].reduce((sum, each) => sum + (each.size ?? 0), 0);
  if (bytes > form.dataset.mostBytes) return showProblem(form, form.querySelector(".slot"), form.dataset.tooLarge);
  form.ariaBusy = "true";
  const reply = await send(form, event.submitter);
  const next = reply.getResponseHeader("location");
  if (next && !(form.dataset.swap && (await swap(form.dataset.swap, next)))) {
    return next.split("#")[0] === location.pathname + location.search ? location.reload() : location.assign(next);
  }
  form.ariaBusy = null;
  form.querySelector("progress")?.toggleAttribute("hidden", true);
  if (!next) await show(form, reply);
  dress();
});

// The browser shows a field's own message only if the field is in view.
document.addEventListener("invalid", ({ target }) => unfold(target), true);

// An estimate holds for the settings that it was made with, and any outcome for its files.
document.addEventListener("input", ({ target }) => {
  target.ariaInvalid = null;
  const slot = target.form?.querySelector(".slot");
  if (slot?.matches("[data-of-settings]") || target.type === "file") slot?.replaceChildren();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-filters] select")) target.form.requestSubmit();
  dress();
});

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target) && !target.closest("a");
  if (target.dataset.copy) {
    const text = document.getElementById(target.dataset.copy);
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(text.textContent).then(() => (target.textContent = "Copied"));
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
});

// The Back button can bring a page back as it was left, with a form still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

dress();
keepFresh();
