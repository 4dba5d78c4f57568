"use strict";
// Plays moments on canvases. The server sends each file as strips of frames, so the browser needs no codec.

const QUERY = `?token=${encodeURIComponent(new URLSearchParams(location.search).get("token"))}`;
const STRIP_SECONDS = Number(document.body.dataset.stripSeconds);
const STRIP_FRAMES = Number(document.body.dataset.stripFrames);
const MOST_STRIPS = 120, MOST_LOADING = 2;
const strips = new Map(); // By address, with the one that was used last at the end.
let loading = 0;

// The strip, if it has arrived. Few load at once, so that answers never queue behind pictures.
function strip(file, number, isUrgent) {
  const address = `/strip/${file}/${number}${QUERY}`;
  let image = strips.get(address);
  if (!image) {
    if (loading >= MOST_LOADING + isUrgent) return null;
    loading += 1;
    image = new Image();
    image.onload = image.onerror = () => { loading -= 1; };
    image.src = address;
  }
  strips.delete(address);
  strips.set(address, image);
  if (strips.size > MOST_STRIPS) strips.delete(strips.keys().next().value);
  return image.complete && image.naturalWidth ? image : null;
}

// Sets the card that a canvas plays in a loop. It first holds still at the time `heldAt`, if that is given.
function play(canvas, card, heldAt = null) {
  canvas.playing = card && card.length !== null ? { card, heldAt, began: performance.now() } : null;
  if (heldAt === null) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}

function draw(canvas, now, isMain) {
  const { card, heldAt, began } = canvas.playing, end = card.end ?? card.length;
  const elapsed = Math.max(now - began, 0) / 1000 - (heldAt === null ? 0 : 0.8);
  const time = Math.min(elapsed < 0 ? heldAt : card.start + elapsed % (end - card.start), end - 0.01);
  const number = Math.floor(time / STRIP_SECONDS), image = strip(card.file, number, isMain);
  if (isMain && (number + 1) * STRIP_SECONDS < end) strip(card.file, number + 1, true);
  if (!image) return;
  const width = image.naturalWidth / STRIP_FRAMES, height = image.naturalHeight;
  const frame = Math.floor((time / STRIP_SECONDS - number) * STRIP_FRAMES);
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  canvas.getContext("2d").drawImage(image, frame * width, 0, width, height, 0, 0, width, height);
}

setInterval(() => {
  if (document.hidden) return;
  for (const canvas of document.querySelectorAll("canvas")) {
    const { top, bottom } = canvas.getBoundingClientRect();
    if (canvas.playing && bottom > 0 && top < innerHeight) draw(canvas, performance.now(), canvas.id === "screen");
  }
}, 1000 * STRIP_SECONDS / STRIP_FRAMES);
