// What each PE holds under a row of `layouts`. This is the dealing of ir/program/layout.h.

const extentOf = (axis) => axis.extents.reduce((product, extent) => product * extent, 1);

/** The half-open run of the flattened range that the PE at `position` of the wafer holds. */
function heldAt(axis, position) {
  const pe = position - axis.first;
  if (pe < 0 || pe >= axis.pes) return [0, 0];
  if (axis.extents.length === 0) return [0, 1];
  const total = extentOf(axis) * axis.spread;
  const start = (index) => Math.floor(total / axis.pes) * index + Math.floor(((total % axis.pes) * index) / axis.pes);
  if (start(pe) === start(pe + 1)) return [0, 0];
  return [Math.floor(start(pe) / axis.spread), Math.ceil(start(pe + 1) / axis.spread)];
}

export function lengthAt(axis, position) {
  const [begin, end] = heldAt(axis, position);
  return end - begin;
}

/** Its tile, as a share of the fullest PE's. */
export function fullnessAt(layout, { x, y }) {
  return (lengthAt(layout.x, x) / layout.x.longest) * (lengthAt(layout.y, y) / layout.y.longest);
}

/** The index of the leading dimension at which its run starts, or null if it holds nothing. */
export function leadingIndexAt(axis, position) {
  const [begin, end] = heldAt(axis, position);
  return begin === end ? null : Math.floor(begin / (extentOf(axis) / (axis.extents[0] ?? 1)));
}

/** "5–9" or "(2,7)–(3,1)": the first and the last indices that it holds. */
export function describeRun(axis, position) {
  const indicesOf = (flat) => {
    let rest = flat;
    const indices = axis.extents.toReversed().map((extent) => {
      const index = rest % extent;
      rest = Math.floor(rest / extent);
      return index;
    });
    return indices.length > 1 ? `(${indices.reverse()})` : `${indices}`;
  };
  const [begin, end] = heldAt(axis, position);
  return end - begin > 1 ? `${indicesOf(begin)}–${indicesOf(end - 1)}` : indicesOf(begin);
}
