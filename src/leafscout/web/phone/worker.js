// Decodes a photo and runs the model, away from the page's thread. Every decision is in the graph.

import { decode, explainUnreadable } from "./decoding.js";
import { readCapture } from "./exif.js";
import { unreadable, VANISHED } from "./finding.js";
import { squash } from "./pixels.js";
import { checkOutputs } from "./self-test.js";

let config;
let loading;
let loadingSegmenter;
// ONNX Runtime refuses a run while another is under way.
let previousRequest = Promise.resolve();

onmessage = ({ data, ports: [port] }) => {
  previousRequest = previousRequest
    .then(() => handleRequest(data))
    .then(
      (result) => port.postMessage({ result }),
      (error) => port.postMessage({ error: String(error) }),
    );
};

async function handleRequest(request) {
  if (!request.config) return examine(request.file, await loading, request.measure);
  config = request.config;
  loading = loadModel(config.files.model, config.selfTests.model);
  await loading;
}

const download = async (name) => new Uint8Array(await (await fetch(name)).arrayBuffer());

async function loadModel(name, selfTest) {
  const [ort, graph, testPixels] = await Promise.all([
    import(`./${config.files.script}`),
    download(name),
    download(selfTest.input),
  ]);
  Object.assign(ort.env.wasm, {
    wasmPaths: { wasm: new URL(config.files.wasm, location.href).href },
    numThreads: 1,
  });
  const session = await ort.InferenceSession.create(graph);
  const run = (pixels) => {
    const size = Math.sqrt(pixels.length / 3); // the segmenter runs at two sizes
    return session.run({ pixels: new ort.Tensor("uint8", pixels, [1, size, size, 3]) });
  };
  // The first run is the slowest, so it happens before the first photo.
  checkOutputs(await run(testPixels), selfTest);
  return run;
}

async function examine(file, run, measure) {
  if (file.size > config.photoBytes) return unreadable(config.tooLarge);
  const buffer = await file.arrayBuffer().catch(() => null);
  if (!buffer) return unreadable(VANISHED);
  if (!buffer.byteLength) return unreadable("the file is empty");
  const bytes = new Uint8Array(buffer);
  await import(`./${config.files.exifReader}`);
  const known = { sha256: await hash(bytes), ...readCapture(bytes) };
  const longSide = measure ? config.measuredSide : config.previewSide;
  const photo = await decode(bytes, config.inputSize, longSide).catch(() => null);
  if (!photo) return { ...unreadable(explainUnreadable(bytes)), ...known };
  try {
    const outputs = await run(squash(photo.bitmap, config.inputSize, photo.isJpeg));
    const preview = await makePreview(photo.bitmap);
    const leaves = measure ? await measureBitmap(photo.bitmap, run) : null;
    const heatmap = toRows(outputs.heatmap);
    return { ...known, model: config.model, record: toRecord(outputs), heatmap, preview, leaves };
  } finally {
    photo.bitmap.close();
  }
}

async function measureBitmap(bitmap, run) {
  loadingSegmenter ??= loadModel(config.files.segmenter, config.selfTests.segmenter);
  const [segment, { measureLeaves }] = await Promise.all([
    loadingSegmenter,
    import("./measurement.js"),
  ]);
  const leaves = await measureLeaves(bitmap, {
    config: config.measurement,
    segment,
    diagnose: async (crop) => toRecord(await run(squash(crop, config.inputSize, false))),
  });
  return leaves.map(({ record, mask }) => ({ ...record, mask }));
}

async function hash(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

const rounded = (value) => Number(value.toFixed(4));

function toRecord({ status, choice, confidence, scores, unsure_reason }) {
  const name = config.statuses[status.data[0]];
  const chosen = name === "not_apple_leaf" ? [] : config.classes[choice.data[0]];
  return {
    status: name,
    labels: config.labels.filter((label) => chosen.includes(label)),
    confidence: rounded(confidence.data[0]),
    scores: Object.fromEntries(config.labels.map((label, i) => [label, rounded(scores.data[i])])),
    error: null,
    unsure_reason: config.unsureReasons[unsure_reason.data[0]],
  };
}

function toRows({ data, dims: [, rows, columns] }) {
  return Array.from({ length: rows }, (_, row) =>
    Array.from(data.subarray(row * columns, (row + 1) * columns), rounded),
  );
}

async function makePreview(bitmap) {
  const scale = Math.min(1, config.previewSide / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "medium";
  context.drawImage(bitmap, 0, 0, width, height);
  return (await canvas.convertToBlob({ type: "image/jpeg", quality: 0.75 })).arrayBuffer();
}
