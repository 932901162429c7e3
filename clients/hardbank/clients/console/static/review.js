// The review desk's keys, and its prompt before an edit is lost.

function press(control) {
  if (control.matches("textarea, input")) control.focus();
  if (control.matches("textarea")) return;
  control.click();
  if (control.matches("summary") && control.parentElement.open) control.parentElement.querySelector("textarea").focus();
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const { target } = event;
  if (key === "enter" && (event.ctrlKey || event.metaKey)) return document.querySelector("#edit[open] [data-save]")?.click();
  if (key === "escape") return target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("textarea")) return;
  if (key === "enter" && target.matches("#edit input")) return event.preventDefault();
  if (key === "enter" && target.matches("a, button, summary")) return;
  const control = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key);
  // While an edit is open, a stray letter must not throw it away.
  if (!control || (event.repeat && !control.dataset.step) || (document.querySelector("#edit[open]") && control.matches("#decide button"))) return;
  event.preventDefault();
  press(control);
}

function isEdited() {
  const fields = [...document.querySelectorAll("#edit :is(textarea, input)")];
  return fields.some((field) => (field.matches("textarea") ? field.value !== field.defaultValue : field.checked !== field.defaultChecked));
}

function askBeforeDropping(event) {
  if (!isEdited() || event.submitter?.matches("[data-save]") || confirm("Your edit is not saved. Drop it and go on?")) return;
  event.preventDefault();
  event.stopPropagation();
  document.getElementById("edit").open = true;
}

if (document.getElementById("desk")) {
  document.addEventListener("keydown", onKey);
  document.addEventListener("submit", askBeforeDropping, { capture: true });
  document.addEventListener("click", (event) => event.target.closest("a[href^='/']:not([target])") && askBeforeDropping(event));
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("#answer :checked")) return;
    for (const other of target.form.querySelectorAll(":checked")) other.checked = other.name === target.name;
  });
}
