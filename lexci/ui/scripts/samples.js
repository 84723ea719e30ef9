// The scope's memory: one minion's newest samples, with its episodes end to end.

const MOST_ROWS = 30000, MOST_VALUES = 600000, STRETCHES = 500;
const FLAGS = { shielded: 4, taken_over: 8 };

function extremes(y, start, stop) {
  let low = -1, high = -1;
  for (let i = start; i < stop; i++) {
    if (y[i] === null) continue;
    if (low < 0 || y[i] < y[low]) low = i;
    if (high < 0 || y[i] > y[high]) high = i;
  }
  return low < 0 ? [null, null] : [y[Math.min(low, high)], y[Math.max(low, high)]];
}

class Samples {
  x = [];  // in steps since the first sample
  breaks = [];  // whether a row only breaks the lines: between episodes, or where samples were dropped
  dropped = 0;  // rows, from the front
  columns = new Map();  // a channel with its `y`, by role and name
  marks = [];
  spans = [];
  episode = null;  // the newest: { id, kind, start, step, ended }
  lastTrip = null;
  period = null;
  cameAt = null;  // Unix seconds
  offsets = [];  // for each of the last seconds, how far our clock was ahead of the newest sample's

  add(stretch) {
    if (stretch.steps.length) this.addRows(stretch), this.noteTime(stretch.milliseconds[0] / 1000);
    if (stretch.ended && stretch.episode_id === this.episode?.id) {
      this.episode.ended = true;
      // The reference after the last step holds for no step.
      for (const { role, y } of this.columns.values()) if (role === "reference") y[y.length - 1] = y.at(-2) ?? y.at(-1);
      if (stretch.cause === "trip") this.lastTrip = { detail: stretch.detail, cameAt: Date.now() / 1000 };
      if (stretch.cause) this.marks.push({ at: this.x.at(-1), label: ENDINGS[stretch.cause] ?? stretch.cause, cause: stretch.cause });
    }
    const most = Math.min(MOST_ROWS, MOST_VALUES / this.columns.size);
    if (this.x.length > most) this.dropRows(this.x.length - Math.floor(0.9 * most));
  }

  addRows({ episode_id: id, kind, steps, channels, values, interventions, period, after_gap: afterGap }) {
    const isNew = id !== this.episode?.id, last = this.x.at(-1);
    if (known(last) && (isNew || afterGap)) this.x.push(last), this.breaks.push(true), this.columns.forEach(({ y }) => y.push(null));
    if (isNew) {
      this.episode = { id, kind, start: (last ?? 0) + 1 - steps[0] };
      if (!steps[0]) this.marks.push({ at: this.episode.start, label: capital(kind) });
    }
    const before = this.x.length, given = new Map(channels.map((channel, c) => [signalKey(channel), { channel, y: values[c] }]));
    steps.forEach((step, row) => {
      const at = this.episode.start + step, since = (isNew || afterGap) && !row ? at - 1 : this.x.at(-1);
      for (const [flag, bit] of Object.entries(FLAGS)) if (interventions[row] & bit) this.extendSpan(flag, since, at);
      this.x.push(at);
      this.breaks.push(false);
    });
    for (const [key, { channel }] of given) this.columns.set(key, { ...channel, y: this.columns.get(key)?.y ?? Array(before).fill(null) });
    for (const [key, { y }] of this.columns) steps.forEach((_, row) => y.push(given.get(key)?.y[row] ?? null));
    [this.episode.step, this.period] = [steps.at(-1), period];
  }

  noteTime(time) {
    const now = Date.now() / 1000;
    if (Math.floor(now) === Math.floor(this.cameAt)) this.offsets.pop();
    [this.cameAt, this.offsets] = [now, [...this.offsets.slice(-300), now - time]];
  }

  // Seconds by which the newest sample came later than others did. The two clocks need not agree.
  get lag() {
    return this.offsets.at(-1) - Math.min(...this.offsets);
  }

  extendSpan(kind, from, to) {
    const open = this.spans.slice(-2).findLast((each) => each.kind === kind && each.to >= from);
    if (open) open.to = to;
    else this.spans.push({ kind, from, to });
  }

  dropRows(rows) {
    this.x.splice(0, rows);
    this.breaks.splice(0, rows);
    this.dropped += rows;
    for (const [key, { y }] of this.columns) if (y.splice(0, rows) && !y.some(known)) this.columns.delete(key);
    this.marks = this.marks.filter(({ at }) => at >= this.x[0]);
    this.spans = this.spans.filter(({ to }) => to >= this.x[0]);
  }

  // The first row at or after that step.
  rowAt(at) {
    let [low, high] = [0, this.x.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.x[middle] < at) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // The rows around those steps. Many rows become two for each stretch, with its extremes in their order.
  between(from, to) {
    const [first, end] = [Math.max(0, this.rowAt(from) - 1), Math.min(this.rowAt(to + 1) + 1, this.x.length)];
    if (end - first <= 2 * STRETCHES) return { x: this.x.slice(first, end), take: (y) => y.slice(first, end) };
    // Stretches stay with their rows, or the trace would shimmer as it moves.
    const size = 2 ** Math.ceil(Math.log2((end - first) / STRETCHES)), stretches = [];
    for (let start = first, stop; start < end; start = stop) {
      stop = Math.min(start + size - ((start + this.dropped) % size), end);
      stretches.push({ start, stop, broken: this.breaks.slice(start, stop).includes(true) });
    }
    const rows = (pair, gap, last) => [...stretches.flatMap((each) => (each.broken ? [...pair(each), gap(each)] : pair(each))), last];
    return {
      isThinned: true,
      x: rows(({ start, stop }) => [this.x[start], this.x[stop - 1]], ({ stop }) => this.x[stop - 1], this.x[end - 1]),
      take: (y) => rows(({ start, stop }) => extremes(y, start, stop), () => null, y[end - 1]),
    };
  }

  copy() {
    return Object.assign(new Samples(), structuredClone({ ...this }));
  }
}
