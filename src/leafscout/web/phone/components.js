// @ts-check
// Connected components of a square grid, as in Python's `leafscout.segmentation.components`.

/** @typedef {[left: number, top: number, width: number, height: number]} Box Fractions of the image. */

/**
 * Returns the indices of each 4-connected component of non-zero values, largest first.
 * @param {Uint8Array} grid
 * @param {number} size
 */
export function findComponents(grid, size) {
  const remaining = grid.slice();
  const components = [];
  for (let start = 0; start < grid.length; start++) {
    if (remaining[start]) components.push(floodFill([start], remaining, size));
  }
  return components.sort(compareByArea);
}

/**
 * Returns the indices of each leaf in a map of `interiors`, largest first.
 * @param {Uint8Array} interiors
 * @param {number} size
 * @param {number} depthRatio Of a component's greatest depth: an erosion by it may split one.
 * @param {Record<string, number>} settings
 */
export function separateInteriors(interiors, size, depthRatio, settings) {
  return findComponents(interiors, size)
    .filter(({ length }) => length >= settings.min_interior_pixels)
    .flatMap((component) => splitComponent(component, size, depthRatio, settings))
    .sort(compareByArea);
}

/**
 * @param {number[]} indices
 * @param {number} size
 * @returns {Box}
 */
export function findBox(indices, size) {
  let [left, top, right, bottom] = [size, size, 0, 0];
  for (const index of indices) {
    const [column, row] = [index % size, Math.floor(index / size)];
    [left, right] = [Math.min(left, column), Math.max(right, column + 1)];
    [top, bottom] = [Math.min(top, row), Math.max(bottom, row + 1)];
  }
  return [left / size, top / size, (right - left) / size, (bottom - top) / size];
}

/**
 * Splits two leaves whose boundary the segmenter missed: an erosion leaves a core of each.
 * @param {number[]} component
 * @param {number} size
 * @param {number} depthRatio
 * @param {Record<string, number>} settings
 */
function splitComponent(component, size, depthRatio, settings) {
  // The work is done in a square window around `component`, with one pixel of padding.
  const [left, top, width, height] = findBox(component, size).map((v) => Math.round(v * size));
  const side = Math.max(width, height) + 2;
  const toWindow = (/** @type {number} */ index) =>
    (Math.floor(index / size) - top + 1) * side + (index % size) - left + 1;
  const createGrid = () => new Uint8Array(side ** 2).fill(1);

  // Depth counts from the exterior, because an erosion from a hole would split one leaf.
  const background = createGrid();
  for (const index of component) background[toWindow(index)] = 0;
  const depths = new Uint16Array(side ** 2);
  let maxDepth = 0;
  floodFill(floodFill([0], background, side), createGrid(), side, (index, source) => {
    depths[index] = maxDepth = depths[source] + 1;
  });
  const minDepth = depthRatio * maxDepth;
  const eroded = Uint8Array.from(depths, (depth) => Number(depth > minDepth));
  const cores = findComponents(eroded, side).filter(
    ({ length }, _, [largest]) => length >= settings.min_core_ratio * largest.length,
  );
  if (cores.length === 1) return [component];

  const nearest = new Uint16Array(side ** 2);
  for (const [label, core] of cores.entries()) for (const index of core) nearest[index] = label;
  floodFill(cores.flat(), createGrid(), side, (index, source) => {
    nearest[index] = nearest[source];
  });
  return cores
    .map((_, label) => component.filter((index) => nearest[toWindow(index)] === label))
    .filter(({ length }) => length > 0);
}

/**
 * A breadth-first search from `queue` over the non-zero values of `remaining`, which it clears.
 * Returns `queue`, extended by every index that was reached.
 * @param {number[]} queue
 * @param {Uint8Array} remaining
 * @param {number} size
 * @param {(index: number, source: number) => void} [visitIndex]
 */
function floodFill(queue, remaining, size, visitIndex) {
  for (const index of queue) remaining[index] = 0;
  // The iterator also visits the indices that are appended to `queue`.
  for (const index of queue) {
    const column = index % size;
    const [left, right] = [column > 0 ? index - 1 : -1, column < size - 1 ? index + 1 : -1];
    for (const neighbour of [left, right, index - size, index + size]) {
      if (!remaining[neighbour]) continue;
      remaining[neighbour] = 0;
      visitIndex?.(neighbour, index);
      queue.push(neighbour);
    }
  }
  return queue;
}

/** @type {(first: number[], second: number[]) => number} */
function compareByArea(first, second) {
  return second.length - first.length;
}
