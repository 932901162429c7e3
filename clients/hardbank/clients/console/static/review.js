// The player beside a question, and the review desk's keys.

const video = document.querySelector("video");
const slider = document.querySelector(".scrub input");
const lines = document.querySelector(".lines");
const SKIP_SECONDS = { j: -5, l: 5 };

function centre(line) {
  if (line) lines.scrollTop = line.offsetTop - (lines.clientHeight - line.offsetHeight) / 2;
}

function followVideo() {
  const time = video.hidden ? slider.valueAsNumber : video.currentTime;
  const now = [...(lines?.children ?? [])].findLast(({ dataset }) => dataset.start <= time && time < dataset.end);
  if (now?.classList.contains("now")) return;
  lines?.querySelector(".now")?.classList.remove("now");
  now?.classList.add("now");
  if (!lines?.matches(":hover")) centre(now);
}

function showFrames() {
  video.hidden = true;
  document.querySelector(".frames").hidden = false;
  showFrame();
}

// One request at a time, so that dragging the slider does not queue a frame for every pixel.
function showFrame() {
  const picture = slider.previousElementSibling;
  const address = `${slider.dataset.frames}?at=${slider.valueAsNumber.toFixed(2)}`;
  slider.nextElementSibling.value = `${slider.valueAsNumber.toFixed(1)} s`;
  picture.onload = picture.onerror = showFrame;
  if (picture.complete && picture.getAttribute("src") !== address) picture.src = address;
  followVideo();
}

function seekTo(time) {
  if (!video.hidden) return (video.currentTime = time);
  slider.value = time;
  showFrame();
}

function play() {
  video.play().catch(() => {}); // A browser may refuse until its user has touched the page.
}

function press(control) {
  if (control.matches("textarea")) return control.focus();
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
  if (video && key === "k") return video.paused ? play() : video.pause();
  if (video && key in SKIP_SECONDS) return seekTo((video.hidden ? slider.valueAsNumber : video.currentTime) + SKIP_SECONDS[key]);
  const control = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key);
  // While an edit is open, a stray letter must not throw it away.
  if (!control || event.repeat || (document.querySelector("#edit[open]") && control.matches("#decide button"))) return;
  event.preventDefault();
  press(control);
}

centre(lines?.querySelector(".cited"));

if (video) {
  video.addEventListener("timeupdate", followVideo);
  slider.addEventListener("input", showFrame);
  video.addEventListener("error", showFrames);
  video.addEventListener("loadedmetadata", () => video.videoWidth || showFrames());
  if (video.error) showFrames();
  document.addEventListener("click", ({ target }) => {
    const seek = target.closest("[data-seek]");
    if (!seek) return;
    seekTo(Number(seek.dataset.seek));
    play();
  });
}

if (document.getElementById("desk")) {
  if (video && document.querySelector("[data-key=t]")) play();
  document.addEventListener("keydown", onKey);
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("#answer :checked")) return;
    for (const other of target.form.querySelectorAll(":checked")) other.checked = other.name === target.name;
  });
}
