// Where each time lies on a timeline. A day's wait for a person would squeeze all of a run's work into
// one pixel, so a silence that is longer than all that work is drawn short.

/** @typedef {{ from: number, to: number }} Span */

/** The silences that are drawn short take this much room together, beside all else. */
const ROOM_FOR_SILENCES = 0.4;

export class Scale {
  /** The silences that are drawn short. @type {Span[]} */
  shortened;
  /** The times at which the scale bends, and each one's place from 0 to 1. @type {number[]} */
  #times;
  #places;

  /** @param {number} start @param {number} end @param {Span[]} silences in order */
  constructor(start, end, silences) {
    const work = end - start - lengthOf(silences);
    this.shortened = silences.filter(({ from, to }) => to - from > work);
    const rest = Math.max(1, end - start - lengthOf(this.shortened));
    const eachSilence = (rest * ROOM_FOR_SILENCES) / this.shortened.length;
    this.#times = [start, ...this.shortened.flatMap(({ from, to }) => [from, to]), end];
    let room = 0;
    const rooms = this.#times.map((time, index, times) => {
      if (index > 0) room += index % 2 === 1 ? time - times[index - 1] : eachSilence;
      return room;
    });
    this.#places = rooms.map((each) => each / (room || 1));
  }

  /** @param {number} time */
  placeOf(time) {
    return interpolate(time, this.#times, this.#places);
  }

  /** @param {number} place from 0 to 1 */
  timeAt(place) {
    return interpolate(place, this.#places, this.#times);
  }
}

/** @param {Span[]} spans */
const lengthOf = (spans) => spans.reduce((sum, { from, to }) => sum + to - from, 0);

/** @param {number} x @param {number[]} xs which never fall @param {number[]} ys */
function interpolate(x, xs, ys) {
  const next = xs.findIndex((each) => each > x);
  if (next <= 0) return ys[next < 0 ? ys.length - 1 : 0];
  const share = (x - xs[next - 1]) / (xs[next] - xs[next - 1]);
  return ys[next - 1] + share * (ys[next] - ys[next - 1]);
}
