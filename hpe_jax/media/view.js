// Asks for the newest state, shows it, and asks again, so that a slow page only sees fewer pictures.
"use strict";

const SPAN_S = 10;
const MIN_INTERVAL_MS = 33;
const MAX_READOUTS = 4;
const RANGES = [15, 30, 60, 90, 180];
const COLOURS = ["#6cb2ff", "#ffb454", "#6fdc8c", "#ff7b8a", "#c9a0ff", "#5ee0dc", "#f2e06b", "#ff9de1"];

const element = (id) => document.getElementById(id);
const colourOf = (id) => COLOURS[id % COLOURS.length];
let source = null;
let samples = [];

function plot(canvas, axis) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const angles = samples.flatMap((sample) => Object.values(sample.faces).map((face) => face[axis]));
  const range = RANGES.find((limit) => angles.every((angle) => Math.abs(angle) <= limit));
  const now = samples.at(-1)?.time ?? 0;
  const x = (time) => width - 8 - ((now - time) / SPAN_S) * (width - 52);
  const y = (angle) => (height - 14) / 2 - (angle / range) * (height / 2 - 18);

  pen.font = "11px system-ui, sans-serif";
  pen.textAlign = "right";
  for (const angle of [-range, 0, range]) {
    pen.fillStyle = angle ? "#33383f" : "#555c66";
    pen.fillRect(x(now - SPAN_S), y(angle), width - 52, 1);
    pen.fillStyle = "#a8aeb6";
    pen.fillText(`${angle}°`, 38, y(angle) + 4);
  }
  pen.fillText("now", x(now), height - 6);
  pen.textAlign = "left";
  pen.fillText(`${SPAN_S} s ago`, x(now - SPAN_S), height - 6);

  Object.assign(pen, { lineWidth: 2, lineCap: "round", lineJoin: "round" });
  for (const id of new Set(samples.flatMap((sample) => Object.keys(sample.faces)))) {
    pen.strokeStyle = colourOf(id);
    pen.beginPath();
    let last;
    for (const { time, faces } of samples) {
      const angle = faces[id]?.[axis];
      if (angle !== undefined) {
        if (last === undefined || Math.abs(angle - last) > 180) pen.moveTo(x(time) - 0.1, y(angle));
        pen.lineTo(x(time), y(angle));
      }
      last = angle;
    }
    pen.stroke();
  }
}

function readout([id, face], axis) {
  const span = document.createElement("span");
  span.textContent = `#${id} ${Math.round(face[axis]) || 0}°`;
  span.style.color = colourOf(id);
  return span;
}

function drawAngles() {
  const faces = Object.entries(samples.at(-1)?.faces ?? {}).slice(0, MAX_READOUTS);
  document.querySelectorAll("figure").forEach((figure, axis) => {
    figure.querySelector("output").replaceChildren(...faces.map((face) => readout(face, axis)));
    plot(figure.querySelector("canvas"), axis);
  });
}

function show(state) {
  const newest = state.samples.at(-1);
  samples = (state.source === source ? samples : []).concat(state.samples);
  samples = samples.filter(({ time }) => newest.time - SPAN_S <= time && time <= newest.time);
  source = element("source").textContent = state.source;
  element("picture").src = `data:image/jpeg;base64,${state.picture}`;
  element("rate").textContent = state.rate ? `${state.rate.toFixed(1)} frames/s` : "";
  const count = Object.keys(newest.faces).length;
  const faces = `${count || "No"} ${count > 1 ? "faces" : "face"}`;
  element("status").textContent = state.centred ? `${faces}, centred` : faces;
  drawAngles();
}

async function follow() {
  for (let seen = 0; ; ) {
    const pause = new Promise((resume) => setTimeout(resume, MIN_INTERVAL_MS));
    const state = await (await fetch(`state?seen=${seen}`)).json();
    if (state.picture) show(state);
    else if (seen) element("status").textContent = "Waiting for a frame";
    if (state.ended) return "Finished";
    seen = state.count;
    await pause;
    if (document.hidden) await new Promise(requestAnimationFrame);
  }
}

element("centre").onclick = () => fetch("centre", { method: "POST" });
onkeydown = (event) => {
  if (event.key.toLowerCase() === "c" && !event.ctrlKey && !event.metaKey) element("centre").click();
};
onresize = drawAngles;
drawAngles();
follow()
  .catch(() => "Stopped")
  .then((status) => {
    element("status").textContent = status;
    element("centre").disabled = true;
  });
