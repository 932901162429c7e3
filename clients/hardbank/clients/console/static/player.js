// The player beside a question. Where the browser cannot play the file it plays converted clips, or else shows frames.

const video = document.querySelector("video");
const panel = document.querySelector(".frames");
const slider = panel?.querySelector("input");
const lines = document.querySelector(".lines");
const cited = JSON.parse(video?.dataset.cited ?? "[]");
const playsAtOnce = cited.length && document.getElementById("desk");
const STEP_SECONDS = { back: -5, on: 5 };

// The converted clip that is loaded, in the whole video's time.
let clip = null;

const seconds = (time) => `${time.toFixed(1)} s`;
const now = () => (video.hidden ? slider.valueAsNumber : (clip?.start ?? 0) + video.currentTime);
const citedAt = (time) => cited.find(([start, end]) => start <= time && time < end - 0.01);
const say = (text) => (panel.querySelector("p").textContent = text);

function centre(line) {
  if (line) lines.scrollTop = line.offsetTop - (lines.clientHeight - line.offsetHeight) / 2;
}

function follow() {
  const time = now();
  if (!slider.matches(":active")) slider.value = time;
  slider.nextElementSibling.value = seconds(slider.valueAsNumber);
  const line = [...(lines?.children ?? [])].findLast(({ dataset }) => dataset.start <= time && time < dataset.end);
  if (line?.classList.contains("now")) return;
  lines?.querySelector(".now")?.classList.remove("now");
  line?.classList.add("now");
  if (!lines?.matches(":hover")) centre(line);
}

function play() {
  if (!video.hidden) video.play().catch(() => {}); // A browser may refuse until its user has touched the page.
}

function loadClip(time, playing) {
  const duration = Number(slider.max);
  const start = Math.max(time < duration - 0.01 ? time : duration - 0.5, 0);
  clip = { start, end: Math.min(start + Number(video.dataset.longest), citedAt(start)?.[1] ?? duration) };
  video.src = `${video.dataset.media}/clip?${new URLSearchParams(clip)}`;
  panel.hidden = false;
  say(`This browser cannot play the file. Converting ${seconds(clip.start)} to ${seconds(clip.end)}…`);
  follow();
  if (playing) play();
}

// A cited stretch plays to its end, and then the next one does.
function playOn() {
  const next = citedAt(clip.end) ? clip.end : citedAt(clip.start) && cited.find(([start]) => start > clip.end)?.[0];
  if (next) loadClip(next, true);
}

function fallBack() {
  if (!clip) return loadClip(slider.valueAsNumber, playsAtOnce);
  video.hidden = true;
  for (const each of panel.querySelectorAll("[hidden]")) each.hidden = false;
  document.getElementById("play-key")?.remove();
  say("This browser cannot play the file, and it could not be converted, so here are frames of it.");
  showFrame();
}

// One request at a time, so that dragging the slider does not queue a frame for every pixel.
function showFrame() {
  const picture = slider.previousElementSibling;
  const address = `${video.dataset.media}/frame?at=${slider.valueAsNumber.toFixed(2)}`;
  picture.onload = picture.onerror = showFrame;
  if (picture.complete && picture.getAttribute("src") !== address) picture.src = address;
  follow();
}

function seekTo(time) {
  if (video.hidden) {
    slider.value = time;
    showFrame();
  } else if (clip && !(clip.start <= time && time < clip.end)) {
    loadClip(time, !video.paused);
  } else {
    video.currentTime = time - (clip?.start ?? 0);
  }
}

function playOrPause() {
  if (!video.paused) return video.pause();
  if (clip && video.ended && clip.end < Number(slider.max)) seekTo(clip.end);
  play();
}

centre(lines?.querySelector(".cited"));

if (video) {
  if (playsAtOnce) play();
  video.addEventListener("timeupdate", () => video.readyState && video.videoWidth && follow());
  video.addEventListener("ended", () => clip && playOn());
  video.addEventListener("error", fallBack);
  video.addEventListener("loadedmetadata", () => {
    if (!video.videoWidth) return fallBack();
    if (clip) say(`Converted for this browser: ${seconds(clip.start)} to ${seconds(clip.end)}. The slider spans the whole video.`);
  });
  if (video.error || (video.readyState && !video.videoWidth)) fallBack();
  slider.addEventListener("input", () => (video.hidden ? showFrame() : (slider.nextElementSibling.value = seconds(slider.valueAsNumber))));
  slider.addEventListener("change", () => seekTo(slider.valueAsNumber));
  document.addEventListener("click", ({ target, detail }) => {
    const { step } = target.dataset;
    if (step) return step === "play" ? playOrPause() : seekTo(now() + STEP_SECONDS[step]);
    const seek = target.closest("[data-seek]");
    if (!seek) return;
    if (detail) seek.blur(); // After a click with the mouse, Enter is for the answer.
    seekTo(Number(seek.dataset.seek));
    play();
  });
}
