// @ts-check
// Finds, diagnoses and measures each leaf of an image, by the steps of Python's
// `leafscout.segmentation`. Pixel thresholds are in the graph, and all others come in the config.

import { findBox, findComponents, separateInteriors } from "./components.js";
import { squash } from "./pixels.js";

/**
 * @typedef {import("./components.js").Box} Box
 * @typedef {{ status: string, labels: string[], unsure_reason?: string | null }} Diagnosis
 * @typedef {Diagnosis & { leaf_index: number | null, bbox: number[] | null,
 *   severity: number | null, lesion_count: number | null }} LeafRecord
 * @typedef {{ box: number[], size: number, runs: number[] }} EncodedMask
 * @typedef {{ box: Box, size: number, values: Uint8Array }} Mask
 * @typedef {{ record: LeafRecord, mask: EncodedMask | null }} MeasuredLeaf
 *
 * @typedef {object} Config From `get_browser_config`.
 * @property {number} inputSize
 * @property {number | null} coarseInputSize
 * @property {string[]} measurableLabels
 * @property {string[]} healthyLabels
 * @property {string[]} unmeasurableReasons
 * @property {(string | null)[]} zeroSeverityReasons
 * @property {Record<string, number>} settings
 *
 * @typedef {Record<"interiors" | "mask" | "isolated", { data: Uint8Array }> &
 *   { neighbour_fraction: { data: Float32Array } }} SegmenterOutputs
 *
 * @typedef {{ boxes: Box[], outputs: SegmenterOutputs | null }} Detection
 *
 * @typedef {object} Models
 * @property {Config} config
 * @property {(pixels: Uint8Array) => Promise<SegmenterOutputs>} segment
 * @property {(crop: ImageBitmap) => Promise<Diagnosis>} diagnose
 *
 * @typedef {object} Leaf
 * @property {Box} bbox
 * @property {number} area As a fraction of the image.
 * @property {number} severity
 * @property {number} lesionCount
 * @property {Mask} mask
 * @property {Diagnosis} diagnosis
 * @property {boolean} isTooSmall
 * @property {boolean} isAmbiguous
 */

const [LEAF, LESION] = [1, 2];
const NO_LEAF = { leaf_index: null, bbox: null, severity: null, lesion_count: null };

/**
 * Returns a result for each leaf, largest first, or one result with null measurements.
 * @param {ImageBitmap} bitmap Upright.
 * @param {Models} models
 * @returns {Promise<MeasuredLeaf[]>}
 */
export async function measureLeaves(bitmap, models) {
  const { settings } = models.config;
  const detection = await detectLeaves(bitmap, models);
  const { boxes } = detection;
  const hasTooMany = boxes.length > settings.max_leaf_count;
  /** @type {Leaf[]} */
  const leaves = [];
  for (const box of hasTooMany ? [] : boxes) {
    const [x, y] = [box[0] + box[2] / 2, box[1] + box[3] / 2];
    if (leaves.some((other) => containsPoint(other.mask, x, y))) continue; // a fragment
    const leaf = await examineCrop(bitmap, box, detection, models);
    const isDuplicate = (/** @type {Leaf} */ other) =>
      leaf && computeIou(leaf.bbox, other.bbox) > settings.max_duplicate_overlap;
    if (leaf && !leaves.some(isDuplicate)) leaves.push(leaf);
  }
  leaves.sort((first, second) => second.area - first.area);
  for (const leaf of leaves) leaf.isAmbiguous ||= isCovered(leaf, leaves, settings);
  if (leaves.some((leaf) => leaf.diagnosis.status !== "not_apple_leaf")) {
    const results = leaves.map((leaf, index) => buildResult(leaf, index, models.config));
    // Parts of another subject, such as an animal, can each be an `unsure` leaf.
    if (results.length > 1 && results.every(({ record }) => record.status !== "ok")) {
      const whole = await models.diagnose(bitmap);
      if (whole.status === "not_apple_leaf")
        return [{ record: { ...whole, ...NO_LEAF }, mask: null }];
    }
    return results;
  }
  const reason = hasTooMany ? "multiple_leaves" : "leaf_too_small";
  const diagnosis = leaves[0]?.diagnosis ?? markUnsure(await models.diagnose(bitmap), reason);
  return [{ record: { ...diagnosis, ...NO_LEAF }, mask: null }];
}

/**
 * The first pass: a box for each leaf, by decreasing area.
 * @param {ImageBitmap} bitmap
 * @param {Models} models
 * @returns {Promise<Detection>}
 */
async function detectLeaves(bitmap, models) {
  const { inputSize, coarseInputSize, settings } = models.config;
  const pixels = squash(bitmap, inputSize, false);
  if (coarseInputSize) {
    const reduced = await createBitmap(pixels, inputSize);
    const { interiors } = await models.segment(squash(reduced, coarseInputSize, false));
    reduced.close();
    const { boxes, largestFraction } = findLeafBoxes(interiors.data, settings);
    if (boxes.length === 1 && largestFraction >= settings.min_coarse_fraction) {
      return { boxes, outputs: null };
    }
  }
  const outputs = await models.segment(pixels);
  const { boxes, largestFraction } = findLeafBoxes(outputs.interiors.data, settings);
  if (largestFraction >= settings.max_tiling_fraction) return { boxes, outputs };
  // The segmenter misses leaves that are a few pixels wide, so a dense sheet is enlarged.
  const tiled = findLeafBoxes(await predictTiledInteriors(bitmap, models), settings);
  const isDense = tiled.boxes.length >= Math.max(boxes.length, settings.min_tiled_leaf_count);
  const isSheet = isDense && tiled.areaRatio >= settings.min_tiled_area_ratio;
  return { boxes: isSheet ? tiled.boxes : boxes, outputs };
}

/**
 * Returns the boxes, the largest interior's fraction of the grid, and median over mean area.
 * @param {Uint8Array} interiors
 * @param {Config["settings"]} settings
 */
function findLeafBoxes(interiors, settings) {
  const size = Math.sqrt(interiors.length);
  const regions = separateInteriors(interiors, size, settings.erosion_depth_ratio, settings);
  const largestArea = regions[0]?.length ?? 0;
  const largestFraction = largestArea / interiors.length;
  const boundary = settings.boundary_pixels / size;
  const boxes = regions
    .filter(({ length }) => length >= settings.fragment_area_factor * largestFraction * largestArea)
    .map((region) => addMargins(findBox(region, size), boundary, boundary));
  const medianArea = regions[Math.floor(regions.length / 2)]?.length ?? 0;
  const areaRatio = (medianArea * regions.length) / Math.max(1, regions.flat().length);
  return { boxes, largestFraction, areaRatio };
}

/**
 * Stitches the interiors of overlapping tiles. Each seam lies in the middle of an overlap.
 * @param {ImageBitmap} bitmap
 * @param {Models} models
 */
async function predictTiledInteriors(bitmap, { config: { inputSize, settings }, segment }) {
  const margin = Math.floor(inputSize * settings.tile_margin);
  const stride = inputSize - 2 * margin;
  const size = (settings.tiles_per_side - 1) * stride + inputSize;
  const pixels = squash(bitmap, size, false);
  const interiors = new Uint8Array(size ** 2);
  for (let top = 0; top + inputSize <= size; top += stride) {
    for (let left = 0; left + inputSize <= size; left += stride) {
      const tile = new Uint8Array(3 * inputSize ** 2);
      for (let row = 0; row < inputSize; row++) {
        const start = 3 * ((top + row) * size + left);
        tile.set(pixels.subarray(start, start + 3 * inputSize), 3 * row * inputSize);
      }
      const { data } = (await segment(tile)).interiors;
      const column = Math.min(left, margin);
      for (let row = Math.min(top, margin); row < inputSize; row++) {
        const values = data.subarray(row * inputSize + column, (row + 1) * inputSize);
        interiors.set(values, (top + row) * size + left + column);
      }
    }
  }
  return interiors;
}

/**
 * The second pass and the diagnosis, for the leaf in `box`. Null if the leaf is not confirmed.
 * @param {ImageBitmap} bitmap
 * @param {Box} box
 * @param {Detection} detection
 * @param {Models} models
 * @returns {Promise<Leaf | null>}
 */
async function examineCrop(bitmap, box, detection, { config, segment, diagnose }) {
  const { inputSize, settings } = config;
  const sides = [bitmap.width, bitmap.height];
  const margin = settings.crop_margin;
  const expanded = addMargins(box, margin * box[2], margin * box[3]);
  const hasNeighbours = detection.boxes.length > 1;
  const isWhole = !hasNeighbours && expanded[2] * expanded[3] >= settings.min_whole_image_fraction;
  const rectangle = convertToPixels(isWhole ? [0, 0, 1, 1] : expanded, sides);
  const cropBox = /** @type {Box} */ (rectangle.map((value, i) => value / sides[i % 2]));
  let crop = await createImageBitmap(bitmap, ...rectangle);
  try {
    const outputs =
      (isWhole && detection.outputs) || (await segment(squash(crop, inputSize, false)));
    const [pixels = []] = findComponents(outputs.mask.data, inputSize);
    if (pixels.length < settings.min_leaf_fraction * inputSize ** 2) return null;
    const values = new Uint8Array(inputSize ** 2);
    for (const index of pixels) values[index] = LEAF;
    const half = inputSize / 2; // a quarter of the cost
    const reduced = Uint8Array.from({ length: half ** 2 }, (_, index) => {
      const source = 2 * (Math.floor(index / half) * inputSize + (index % half));
      return values[source] * outputs.interiors.data[source];
    });
    const interiors = separateInteriors(reduced, half, settings.crop_erosion_depth_ratio, settings);
    const lesions = findComponents(
      values.map((value, index) => (outputs.mask.data[index] === LESION ? value : 0)),
      inputSize,
    ).filter(({ length }) => length >= settings.min_lesion_pixels);
    for (const index of lesions.flat()) values[index] = LESION;

    if (hasNeighbours && outputs.neighbour_fraction.data[0] >= settings.min_neighbour_fraction) {
      crop.close();
      crop = await createBitmap(outputs.isolated.data, inputSize);
    }
    const bbox = locateInnerBox(cropBox, findBox(pixels, inputSize));
    const isTooSmall = Math.max(bbox[2] * sides[0], bbox[3] * sides[1]) < settings.min_leaf_pixels;
    const isAmbiguous =
      computeIou(bbox, box) < settings.min_box_agreement ||
      (interiors[0]?.length ?? 0) < settings.min_interior_dominance * interiors.flat().length;
    return {
      bbox,
      area: (pixels.length / values.length) * cropBox[2] * cropBox[3],
      severity: lesions.flat().length / pixels.length,
      lesionCount: lesions.length,
      mask: { box: cropBox, size: inputSize, values },
      diagnosis: await diagnose(crop),
      isTooSmall,
      isAmbiguous,
    };
  } finally {
    crop.close();
  }
}

/**
 * @param {Leaf} leaf
 * @param {number} index
 * @param {Config} config
 * @returns {MeasuredLeaf}
 */
function buildResult(leaf, index, config) {
  const { bbox, severity, lesionCount, mask, isTooSmall, isAmbiguous } = leaf;
  const diagnosis =
    isTooSmall || isAmbiguous
      ? markUnsure(leaf.diagnosis, isTooSmall ? "leaf_too_small" : "multiple_leaves")
      : leaf.diagnosis;
  const reason = diagnosis.unsure_reason ?? null;
  const diseases = diagnosis.labels.filter((label) => !config.healthyLabels.includes(label));
  const isMeasurable =
    diagnosis.status !== "not_apple_leaf" &&
    !config.unmeasurableReasons.includes(reason ?? "") &&
    (lesionCount === 0
      ? diseases.length === 0 && config.zeroSeverityReasons.includes(reason)
      : diseases.every((label) => config.measurableLabels.includes(label)));
  const record = {
    ...diagnosis,
    leaf_index: index,
    bbox: roundBox(bbox),
    severity: isMeasurable ? Number(severity.toFixed(5)) : null,
    lesion_count: isMeasurable ? lesionCount : null,
  };
  const { box, size, values } = mask;
  return { record, mask: { box: roundBox(box), size, runs: encodeRuns(values) } };
}

/**
 * @param {Diagnosis} diagnosis
 * @param {string} reason
 */
function markUnsure(diagnosis, reason) {
  if (diagnosis.status === "not_apple_leaf") return diagnosis;
  return { ...diagnosis, status: "unsure", unsure_reason: reason };
}

/**
 * Where the first pass splits a leaf, the second gives its parts overlapping masks.
 * @param {Leaf} leaf
 * @param {Leaf[]} leaves
 * @param {Config["settings"]} settings
 */
function isCovered(leaf, leaves, settings) {
  const [left, top, width, height] = leaf.mask.box;
  const size = settings.overlap_grid_size;
  const steps = Array.from({ length: size }, (_, index) => (index + 0.5) / size);
  const points = steps
    .flatMap((y) => steps.map((x) => [left + x * width, top + y * height]))
    .filter(([x, y]) => containsPoint(leaf.mask, x, y));
  const maxCount = settings.max_shared_fraction * points.length;
  return leaves
    .filter((other) => other !== leaf && computeIou(leaf.bbox, other.bbox) > 0)
    .some(({ mask }) => points.filter(([x, y]) => containsPoint(mask, x, y)).length > maxCount);
}

/**
 * Whether a point, in fractions of the image, lies on the leaf of `mask`.
 * @type {(mask: Mask, x: number, y: number) => boolean}
 */
function containsPoint({ box: [left, top, width, height], size, values }, x, y) {
  const column = Math.floor((size * (x - left)) / width);
  const row = Math.floor((size * (y - top)) / height);
  if (Math.min(column, row) < 0 || Math.max(column, row) >= size) return false;
  return values[row * size + column] >= LEAF;
}

/** @type {(box: Box, x: number, y: number) => Box} */
function addMargins([left, top, width, height], x, y) {
  const [newLeft, newTop] = [Math.max(0, left - x), Math.max(0, top - y)];
  const [right, bottom] = [Math.min(1, left + width + x), Math.min(1, top + height + y)];
  return [newLeft, newTop, right - newLeft, bottom - newTop];
}

/** @type {(outer: Box, inner: Box) => Box} */
function locateInnerBox([left, top, width, height], inner) {
  return [left + inner[0] * width, top + inner[1] * height, inner[2] * width, inner[3] * height];
}

/** @type {(first: Box, second: Box) => number} */
function computeIou(first, second) {
  const [width, height] = [0, 1].map((axis) => {
    const end = Math.min(first[axis] + first[axis + 2], second[axis] + second[axis + 2]);
    return Math.max(0, end - Math.max(first[axis], second[axis]));
  });
  return (width * height) / (first[2] * first[3] + second[2] * second[3] - width * height);
}

/** @type {(box: Box, sides: number[]) => Box} */
function convertToPixels(box, sides) {
  const [[left, width], [top, height]] = sides.map((side, axis) => {
    const start = Math.min(Math.round(box[axis] * side), side - 1);
    return [start, Math.max(1, Math.round((box[axis] + box[axis + 2]) * side) - start)];
  });
  return [left, top, width, height];
}

/** @param {Box} box */
function roundBox(box) {
  return box.map((value) => Number(value.toFixed(4)));
}

/** @param {Uint8Array} values */
function encodeRuns(values) {
  /** @type {number[]} */
  const runs = [];
  for (const value of values) {
    if (value === runs.at(-2)) runs[runs.length - 1]++;
    else runs.push(value, 1);
  }
  return runs;
}

/**
 * @param {Uint8Array} rgb
 * @param {number} size
 */
function createBitmap(rgb, size) {
  const image = new ImageData(size, size);
  image.data.fill(255);
  for (let index = 0; index < rgb.length; index++) {
    image.data[index + Math.floor(index / 3)] = rgb[index];
  }
  return createImageBitmap(image);
}
