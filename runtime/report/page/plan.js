// A report with the indices that its views share, and what is selected in all of them.

/** From the bottom of a stack up. */
export const KIND_HUES = { code: "grey", activations: "blue", gradients: "red", weights: "green", buffers: "orange" };

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

export const encloses = ({ x, y, width, height }, pe) =>
  pe.x >= x && pe.y >= y && pe.x < x + width && pe.y < y + height;

/** The first index at which `isPast` holds, or the length. */
export function firstPast(items, isPast) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class Plan {
  #listeners = [];

  constructor(report, signal) {
    this.report = report;
    this.signal = signal;
    this.isTimed = "estimate" in report;
    /** Kernels and movements, in their order. */
    this.instructions = [...report.kernels, ...report.movements].sort((a, b) => a.position - b.position);
    this.instructions.forEach((instruction, index) => {
      instruction.index = index;
    });
    this.placed = this.instructions.filter(({ program }) => program === this.instructions[0].program);
    this.peak = this.at(report.sram.peak.position);
    this.liveBytes = this.#sumLiveBytes();

    const costliest = report.modules
      .filter(({ main_kernel }) => main_kernel !== null && this.at(main_kernel).rectangle)
      .reduce((best, module) => (best?.step_seconds >= module.step_seconds ? best : module), null);
    this.instruction = this.isTimed && costliest ? this.at(costliest.main_kernel) : this.peak;
    this.row = this.instruction.row;
    const { x, y } = (this.stageOf(this.instruction) ?? report).rectangle;
    this.pe = { x, y };
  }

  /** The kernel or movement at a position, or the first after it. */
  at(position) {
    return (
      this.instructions[firstPast(this.instructions, (each) => each.position >= position)] ?? this.instructions.at(-1)
    );
  }

  aliveAt({ position }) {
    return this.report.tensors.filter(({ live }) => live[0] <= position && position < live[1]);
  }

  /** Those alive that have an address in a PE's SRAM. Each stage of a pipeline has addresses of its own. */
  tensorsOn(pe, instruction) {
    const stage = this.report.pipeline?.stages.find(({ rectangle }) => encloses(rectangle, pe));
    return this.aliveAt(instruction).filter((tensor) => this.stageOf(tensor) === stage);
  }

  /** For a movement, that of the tensor which it leaves on the wafer, or else takes from it. */
  layoutOf(instruction) {
    const tensor = "tensor" in instruction ? this.report.tensors[instruction.writes[0] ?? instruction.reads[0]] : null;
    return this.report.layouts[(tensor ?? instruction).layout];
  }

  /** That of a pipeline in which an instruction or a tensor lies, if any. */
  stageOf(item) {
    const layout = this.layoutOf(item);
    return this.report.pipeline?.stages.find(
      ({ rectangle: { x, y } }) => x === layout?.x.first && y === layout?.y.first,
    );
  }

  /** A movement itself; for a kernel, those that bring its inputs and take its results. */
  movementsOf(instruction) {
    if ("tensor" in instruction) return [instruction];
    const touches = (tensors, others = []) => tensors.some((tensor) => others.includes(tensor));
    return this.report.movements.filter(
      ({ reads, writes }) => touches(writes, instruction.reads) || touches(reads, instruction.writes),
    );
  }

  /** Calls `listener` now, and after each change of `instruction`, `row` or `pe`. */
  follow(listener) {
    this.#listeners.push(listener);
    listener();
  }

  select(changes) {
    Object.assign(this, changes.instruction ? { row: changes.instruction.row } : {}, changes);
    for (const listener of this.#listeners) listener();
  }

  step(by) {
    const instruction = this.instructions[this.instruction.index + by];
    if (instruction) this.select({ instruction });
  }

  /** For each kind, the bytes per PE at each instruction of `placed`. Of a pipeline, in its fullest stage. */
  #sumLiveBytes() {
    const sums = Object.fromEntries(
      Object.keys(KIND_HUES).map((kind) => [kind, new Float64Array(this.placed.length + 1)]),
    );
    sums.code[0] = this.report.sram.code_bytes_per_pe;
    const indexOf = (position) => firstPast(this.placed, (each) => each.position >= position);
    const { tensors, pipeline, sram } = this.report;
    const fullest = pipeline && this.stageOf(tensors[sram.peak.tensors[0]]);
    for (const { kind, live, bytes_per_pe } of fullest
      ? tensors.filter((each) => this.stageOf(each) === fullest)
      : tensors) {
      sums[kind][indexOf(live[0])] += bytes_per_pe;
      sums[kind][indexOf(live[1])] -= bytes_per_pe;
    }
    for (const bytes of Object.values(sums)) for (let i = 1; i < bytes.length; ++i) bytes[i] += bytes[i - 1];
    return sums;
  }
}
