// The scope's memory: one minion's newest samples, with its episodes end to end.

const MOST_ROWS = 30000, MOST_VALUES = 600000;
const FLAGS = { shielded: 4, taken_over: 8 };

class Samples {
  x = [];  // in steps since the first sample
  columns = new Map();  // a channel with its `y`, by role and name
  marks = [];
  spans = [];
  episode = null;  // the newest: { id, kind, start, step, ended }
  lastTrip = null;
  period = null;
  cameAt = null;  // Unix seconds

  add(stretch) {
    if (stretch.steps.length) this.addRows(stretch);
    if (stretch.ended && stretch.episode_id === this.episode?.id) {
      this.episode.ended = true;
      if (stretch.cause === "trip") this.lastTrip = { detail: stretch.detail, cameAt: Date.now() / 1000 };
      if (stretch.cause) this.marks.push({ at: this.x.at(-1), label: ENDINGS[stretch.cause] ?? stretch.cause, cause: stretch.cause });
    }
    const most = Math.min(MOST_ROWS, MOST_VALUES / this.columns.size);
    if (this.x.length > most) this.dropRows(this.x.length - Math.floor(0.9 * most));
  }

  addRows({ episode_id: id, kind, steps, channels, values, interventions, period, after_gap: afterGap }) {
    const isNew = id !== this.episode?.id, last = this.x.at(-1);
    if (known(last) && (isNew || afterGap)) this.x.push(last), this.columns.forEach(({ y }) => y.push(null));
    if (isNew) {
      this.episode = { id, kind, start: (last ?? 0) + 1 - steps[0] };
      if (!steps[0]) this.marks.push({ at: this.episode.start, label: capital(kind) });
    }
    const before = this.x.length, given = new Map(channels.map((channel, c) => [signalKey(channel), { channel, y: values[c] }]));
    steps.forEach((step, row) => {
      const at = this.episode.start + step, since = (isNew || afterGap) && !row ? at - 1 : this.x.at(-1);
      for (const [flag, bit] of Object.entries(FLAGS)) if (interventions[row] & bit) this.extendSpan(flag, since, at);
      this.x.push(at);
    });
    for (const [key, { channel }] of given) this.columns.set(key, { ...channel, y: this.columns.get(key)?.y ?? Array(before).fill(null) });
    for (const [key, { y }] of this.columns) steps.forEach((_, row) => y.push(given.get(key)?.y[row] ?? null));
    [this.episode.step, this.period, this.cameAt] = [steps.at(-1), period, Date.now() / 1000];
  }

  extendSpan(kind, from, to) {
    const open = this.spans.slice(-2).findLast((each) => each.kind === kind && each.to >= from);
    if (open) open.to = to;
    else this.spans.push({ kind, from, to });
  }

  dropRows(rows) {
    this.x.splice(0, rows);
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

  copy() {
    return Object.assign(new Samples(), structuredClone({ ...this }));
  }
}
