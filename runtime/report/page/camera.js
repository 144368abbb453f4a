// Which part of the wafer a canvas shows.

const MOST_PIXELS_PER_PE = 420;
/** Room for the rulers. */
export const INSET = { left: 44, top: 30, right: 10, bottom: 10 };

export class Camera {
  /** Pixels per PE, and the point of the wafer that is in the middle of the frame. */
  scale = 1;
  x = 0;
  y = 0;
  /** What it keeps in view as the canvas changes size, until it is moved. */
  #fitted;

  constructor(wafer, rectangle) {
    this.wafer = { x: 0, y: 0, width: wafer.width, height: wafer.height };
    this.#fitted = rectangle;
  }

  resize(width, height) {
    const { left, top, right, bottom } = INSET;
    this.frame = { x: left, y: top, width: width - left - right, height: height - top - bottom };
    if (this.#fitted) this.fit(this.#fitted);
  }

  /** With the ports above it. */
  fit(rectangle) {
    this.#fitted = rectangle;
    if (!this.frame) return;
    this.scale = this.#scaleFor(rectangle);
    this.x = rectangle.x + rectangle.width / 2;
    this.y = rectangle.y + rectangle.height / 2 - 0.25;
  }

  lookAt(x, y, scale = this.scale) {
    this.#fitted = null;
    this.scale = Math.max(this.#scaleFor(this.wafer), Math.min(MOST_PIXELS_PER_PE, scale));
    this.x = Math.max(0, Math.min(this.wafer.width, x));
    this.y = Math.max(0, Math.min(this.wafer.height, y));
  }

  pan(dx, dy) {
    this.lookAt(this.x - dx / this.scale, this.y - dy / this.scale);
  }

  /** Keeps the point at that pixel where it is. */
  zoom(factor, pixelX, pixelY) {
    const before = this.pointAt(pixelX, pixelY);
    this.lookAt(this.x, this.y, this.scale * factor);
    const after = this.pointAt(pixelX, pixelY);
    this.lookAt(this.x + before.x - after.x, this.y + before.y - after.y);
  }

  pixelX(x) {
    return this.frame.x + this.frame.width / 2 + (x - this.x) * this.scale;
  }

  pixelY(y) {
    return this.frame.y + this.frame.height / 2 + (y - this.y) * this.scale;
  }

  /** Ports are a strip above row 0, thinner than a row. */
  get portPixels() {
    return Math.max(4, Math.min(14, this.scale / 3));
  }

  /** As the arguments of `fillRect`. */
  box({ x, y, width = 1, height = 1 }) {
    return [this.pixelX(x), this.pixelY(y), width * this.scale, height * this.scale];
  }

  pointAt(pixelX, pixelY) {
    return { x: (pixelX - this.pixelX(0)) / this.scale, y: (pixelY - this.pixelY(0)) / this.scale };
  }

  /** The PEs of a rectangle that are in the frame, if only in part. */
  visible(rectangle = this.wafer) {
    const first = this.pointAt(this.frame.x, this.frame.y);
    const last = this.pointAt(this.frame.x + this.frame.width, this.frame.y + this.frame.height);
    const x = Math.max(rectangle.x, Math.floor(first.x));
    const y = Math.max(rectangle.y, Math.floor(first.y));
    const width = Math.max(0, Math.min(rectangle.x + rectangle.width, Math.ceil(last.x)) - x);
    const height = Math.max(0, Math.min(rectangle.y + rectangle.height, Math.ceil(last.y)) - y);
    return { x, y, width, height };
  }

  #scaleFor({ width, height }) {
    return Math.min(MOST_PIXELS_PER_PE, (0.97 * this.frame.width) / width, (0.97 * this.frame.height) / (height + 0.5));
  }
}
