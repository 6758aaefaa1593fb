// The source beside the machine code, shaded by cost.

/** A scrolling list of equally high rows, of which only those in view exist. */
class Rows {
  constructor(height, draw) {
    Object.assign(this, { height, draw, items: [], sheet: h('.sheet') });
    this.element = h('.rows', { tabindex: 0, onscroll: () => this.refresh(false) }, this.sheet);
    new ResizeObserver(() => this.refresh(false)).observe(this.element);
  }

  show(items) {
    this.items = items;
    this.sheet.style.height = `${items.length * this.height}px`;
    this.refresh();
  }

  refresh(hasChanged = true) {
    const first = Math.max(0, Math.floor(this.element.scrollTop / this.height) - 10);
    const last = first + Math.ceil((this.element.clientHeight || 600) / this.height) + 20;
    if (!hasChanged && first === this.first && last === this.last) return;
    Object.assign(this, { first, last });
    this.sheet.style.paddingTop = `${first * this.height}px`;
    this.sheet.replaceChildren(...this.items.slice(first, last).map(this.draw));
  }

  /** Scrolls to an item, unless it is in view. */
  reveal(item) {
    const [top, { scrollTop, clientHeight }] = [this.items.indexOf(item) * this.height, this.element];
    if (top >= 0 && (top < scrollTop || top + this.height > scrollTop + clientHeight)) {
      this.element.scrollTop = top - Math.floor(clientHeight / this.height / 2) * this.height;
    }
    this.refresh();
  }

  /** Lets the arrow keys move the selection. */
  onArrows(current, choose, isChoice = () => true) {
    this.element.addEventListener('keydown', event => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      let at = this.items.indexOf(current()) + step;
      while (this.items[at] && !isChoice(this.items[at])) at += step;
      if (this.items[at]) choose(this.items[at]);
    });
  }
}

const CODE_ROW = 22;
const SHADES = [['cycles', 'time'], ['issued', 'instructions'], ['sectors', 'sectors'], ['wavefronts', 'shared-memory passes']];
const baseName = path => path.split('/').pop();

/** What is wrong with some instructions, as `[kind, text, explanation]`. */
function marksOf(instructions, run) {
  const marks = [...new Set(instructions.flatMap(({ findings }) => findings))].map(({ kind, message }) => ['bad', words(kind), message]);
  const waste = (used, ideal) => {
    const wasteful = instructions.filter(({ cost }) => ratio(cost[used], cost[ideal]) >= run.wasteful);
    return ratio(sum(wasteful, ({ cost }) => cost[used]), sum(wasteful, ({ cost }) => cost[ideal]));
  };
  const [sectors, passes] = [waste('sectors', 'idealSectors'), waste('wavefronts', 'idealWavefronts')];
  const times = factor => Number(factor.toFixed(1));
  if (sectors) marks.push(['warn', `uncoalesced ×${times(sectors)}`, `It moves ${times(sectors)} times the sectors that it needs.`]);
  if (passes) marks.push(['warn', `${times(passes)}-way bank conflict`, `It takes ${times(passes)} times the passes that it needs.`]);
  const split = ratio(...['divergent', 'issued'].map(count => largest(instructions, ({ cost }) => cost[count])));
  if (split >= 0.1) marks.push(['plain', `diverges ${percent(split)}`, 'How often a warp’s threads go different ways here.']);
  if (instructions.some(({ access, cost }) => access?.startsWith('local') && cost.requests)) {
    marks.push(['plain', 'local memory', 'A spilled register, or an array that is indexed by a variable.']);
  }
  return marks;
}

/** The rows of the source pane: for each file a heading, and its lines with gaps between their runs. */
function sourceRows({ functions, instructions }, run) {
  const texts = groupBy(functions.flatMap(listing => listing.sources), source => source.path);
  const files = groupBy(instructions.filter(({ line }) => line), ({ path }) => path);
  return [...files].flatMap(([path, ofFile]) => {
    const text = new Map(texts.get(path).flatMap(source => source.lines));
    const byLine = groupBy(ofFile, ({ line }) => line);
    const numbers = [...new Set([...text.keys(), ...byLine.keys()])].sort((a, b) => a - b);
    const lines = numbers.flatMap((number, at) => {
      const instructions = byLine.get(number) ?? [];
      const cost = instructions.reduce((total, { cost }) => total.add(cost), new Cost(run));
      const place = `${baseName(path)}:${number}`;
      const row = { number, place, text: (text.get(number) ?? '').replaceAll('\t', '    '), instructions, cost };
      instructions.forEach(instruction => (instruction.row.source = row));
      return text.size && at && numbers[at - 1] < number - 1 ? [{ heading: '⋯' }, row] : [row];
    });
    return [{ heading: baseName(path) + (text.size ? '' : ' could not be read during the run'), path }, ...lines];
  });
}

function machineRows({ functions, instructions }) {
  return instructions.flatMap(instruction => {
    const { offset, text, cost, listing } = instruction;
    const number = offset.toString(16).padStart(4, '0');
    instruction.row = { number, place: `offset 0x${number}`, text, cost, instructions: [instruction] };
    const starts = listing.instructions[0].offset === offset;
    return starts ? [{ heading: functions.length > 1 ? listing.name : 'Machine code' }, instruction.row] : [instruction.row];
  });
}

class CodeView {
  constructor(launch) {
    const { code, run } = launch;
    Object.assign(this, { launch, run, shade: launch.cycles ? 'cycles' : 'issued', other: null, details: h('.details') });
    this.total = code.instructions.reduce((total, { cost }) => total.add(cost), new Cost(run));
    const machine = machineRows(code);
    [this.source, this.machine] = [sourceRows(code, run), machine].map(rows => {
      const pane = new Rows(CODE_ROW, row => this.draw(row, pane));
      pane.items = rows;
      pane.sheet.style.minWidth = `${18 + largest(rows, row => row.text?.length ?? 0)}ch`;
      pane.onArrows(() => this.related.find(row => rows.includes(row)), row => this.select(row), row => row.instructions?.length);
      return pane;
    });
    const shades = SHADES.filter(([key]) => this.total[key]);
    const hasSource = this.source.items.length > 0;
    const longest = Math.max(this.source.items.length, Math.min(machine.length, hasSource ? 14 : Infinity));
    this.element = h('section.card.code',
      h('.spread', h('h3', 'Source and machine code'),
        h('.controls', menu('Shade by', shades, this.shade, shade => [this, this.other].forEach(view => view?.paint(shade))))),
      h('.panes', { style: `--rows:${Math.min(longest, 20)};--own:${Math.min((hasSource ? this.source.items : machine).length, 20)}` }, hasSource && this.source.element, this.machine.element),
      this.details,
      !hasSource && note('Build with -lineinfo to see the source here.'),
      code.launch !== launch.index && note(code.isBorrowed
        ? `To keep this page small, these are the figures of launch ${code.launch}, a similar one of this kernel.`
        : `These are the figures of launch ${code.launch}, which did the same work${launch.cycles ? ' in the same time, within 5%' : ''}.`));
    this.related = [];
  }

  /** Shades on one scale with another view, and marks the lines that it lacks. */
  compareWith(other) {
    this.other = other;
    const known = new Set(other.source.items.map(row => row.text?.trim()));
    const lacking = this.source.items.filter(row => row.text?.trim() && !known.has(row.text.trim()));
    if (lacking.length < this.source.items.length / 2) lacking.forEach(row => (row.differs = true));
  }

  /** Call it once the view is on the page. */
  start() {
    this.paint(this.shade);
    const faulty = this.launch.code.instructions.find(({ findings }) => findings.length);
    const pc = faulty?.pc ?? this.launch.advice.find(advice => advice.pc)?.pc;
    if (this.goTo(pc)) return;
    const rows = (this.source.items.length ? this.source : this.machine).items.filter(row => row.cost);
    this.select(rows.reduce((most, row) => (row.cost[this.shade] > most.cost[this.shade] ? row : most)));
  }

  paint(shade) {
    this.shade = shade;
    this.element.querySelector('select').value = SHADES.find(([key]) => key === shade)[1];
    for (const side of ['source', 'machine']) {
      const rows = [this, this.other].flatMap(view => view?.[side].items ?? []);
      const costs = rows.map(row => row.cost?.[shade]).filter(Boolean);
      // Where all rows cost much the same, none is hot.
      this[side].hottest = Math.max(largest(costs), Math.min(sum(costs), 4 * ratio(sum(costs), costs.length)));
      this[side].show(this[side].items);
    }
  }

  goTo(pc) {
    const row = this.launch.code.instructions.find(instruction => instruction.pc === pc)?.row;
    if (row) this.select(row.source ?? row, row);
    return Boolean(row);
  }

  /** Selects a row of either pane, and shows what it corresponds to in the other. */
  select(row, within) {
    const ofRow = row.instructions.map(instruction => instruction.row);
    const hottest = ofRow.reduce((most, row) => (row.cost[this.shade] > most.cost[this.shade] ? row : most));
    const line = row.source ?? row;
    this.related = [within ?? hottest, line, ...ofRow];
    this.relatedSet = new Set(this.related);
    this.source.reveal(line);
    this.machine.reveal(within ?? hottest);
    this.details.replaceChildren(...this.describe(row));
  }

  describe({ place, cost, instructions }) {
    const each = (used, ideal, unit) => used > 0 && `${short(used / cost.requests)} ${unit} a request (${short(ideal / cost.requests)} needed)`;
    const facts = cost.issued ? [
      cost.cycles > 0 && `${percent(cost.cycles / this.total.cycles)} of warps’ time`,
      `${amount(cost.issued)} warp instructions`,
      `${short(cost.lanes / cost.issued)} lanes active`,
      !cost.wavefronts && each(cost.sectors, cost.idealSectors, 'sectors'),
      !cost.sectors && each(cost.wavefronts, cost.idealWavefronts, 'passes'),
    ] : ['never ran'];
    const stalls = this.run.stalls.map(([name, title], stall) => ({ name, title, share: ratio(cost.stalls[stall], cost.cycles), colour: stallColour(name) }));
    const main = stalls.filter(({ share }) => share >= 0.02).sort((a, b) => b.share - a.share);
    const marks = marksOf(instructions, this.run).filter(([kind]) => kind !== 'plain');
    return [
      h('p', h('b', place), ' ', h('span.soft', facts.filter(Boolean).join(' · '))),
      main.length > 0 && h('.stalls', track(...main), legend(main.map(({ name, share, colour }) => [`${words(name)} ${percent(share)}`, colour]))),
      ...marks.map(([kind, text, explanation]) => h(`p.${kind}`, `${capital(text)}. ${capital(explanation)}`)),
    ].filter(Boolean);
  }

  draw(row, pane) {
    if (row.heading) return h('.row.heading', { title: row.path }, row.heading);
    const value = row.cost[this.shade];
    const classes = [this.relatedSet?.has(row) && 'chosen', !row.cost.issued && 'idle', row.differs && 'differs'];
    const marks = marksOf(row.instructions, this.run).map(([kind, text, title]) => h(`span.mark.${kind}`, { title }, text));
    if (row.differs) marks.unshift(h('span.mark.changed', { title: 'The other launch has no such line.' }, 'changed'));
    const onclick = () => row.instructions.length && !String(getSelection()) && this.select(row);
    return h(['.row', ...classes.filter(Boolean)].join('.'), { onclick, style: `--cost:${ratio(value, pane.hottest)}` },
      h('span.share', value / this.total[this.shade] >= 0.001 && percent(value / this.total[this.shade])),
      h('span.number', row.number), h('code', row.text), h('span.marks', marks));
  }
}
