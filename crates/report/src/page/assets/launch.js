// One launch, or two side by side.

/** Each figure's name, value, format, and whether less (-1) or more (1) of it is better. */
const FIGURES = [
  ['Time', launch => launch.seconds, duration, -1],
  ['Cycles', launch => launch.cycles, whole, -1],
  ['Warp instructions', launch => launch.instructions, amount, -1],
  ['IPC', launch => launch.instructions / launch.cycles, short, 0],
  ['Occupancy', launch => launch.time?.occupancy ?? launch.occupancy.possible, percent, 1],
  ['Active lanes', launch => launch.counts.lanes / launch.instructions || NaN, short, 1],
  ['Sectors', launch => (launch.counts.lanes ? launch.counts.sectors : NaN), amount, -1],
  ['Bank conflicts', ({ counts }) => (counts.lanes ? counts.wavefronts - counts.idealWavefronts : NaN), amount, -1],
  ['DRAM traffic', ({ time }) => time?.dramReads + time?.dramWrites, bytes, -1],
];

function launchHeading(launch, ...extras) {
  const { grid, block, registers, shared } = launch.shape;
  const size = sizes => sizes.join('×').replace(/(×1)+$/, '');
  const facts = [
    `launch ${launch.index}`, `grid ${size(grid)}`, `block ${size(block)}`, `${registers} registers`,
    shared && `${bytes(shared)} shared`, launch.stored('compiled') && 'compiled from PTX',
  ];
  return h('.spread', h('.name', h('h2', { title: launch.text('symbol') }, launch.name), h('p.soft', facts.filter(Boolean).join(' · '))), extras);
}

function describeSite({ action, file, line, offset, thread, block }) {
  const place = line ? `${baseName(file)}:${line}` : `offset 0x${offset.toString(16)}`;
  return `${capital(action)} at ${place}, by thread (${thread}) of block (${block}).`;
}

function findingItem(finding, button) {
  return h('li.bad', h('b', capital(words(finding.kind))),
    h('', h('p', capital(finding.message), finding.count > 1 && ` (${whole(finding.count)} times)`),
      h('p.soft', finding.sites.map(describeSite).join(' '))), button);
}

/** The verdict, the checker's findings and the advice. */
function verdictCard(launch, view) {
  const button = pc => {
    const onclick = () => view.goTo(pc) && view.element.scrollIntoView({ block: 'nearest', behavior: 'smooth' });
    return view && pc ? h('button', { onclick }, 'Show') : null;
  };
  const pcOf = finding => launch.code?.instructions.find(({ findings }) => findings.includes(finding))?.pc;
  const verdict = launch.text('verdict');
  const items = [
    ...launch.findings.map(finding => findingItem(finding, button(pcOf(finding)))),
    ...launch.advice.map(({ label, problem, remedy, pc }) => h('li.warn', h('b', capital(label)),
      verdict.includes(problem) ? h('p', remedy) : h('p', `${capital(problem)}. `, h('span.soft', remedy)), button(pc))),
  ];
  return h('section.card', h('p.verdict', verdict), items.length > 0 && h('ul.advice', items),
    !launch.cycles && note('This launch was not timed. Run with --timing for cycles, stalls and caches.'));
}

function showLaunch(launch, ...actions) {
  const view = launch.code && new CodeView(launch);
  const known = FIGURES.filter(([, value]) => Number.isFinite(value(launch)));
  const tiles = known.map(([name, value, format]) => h('', h('b', format(value(launch))), h('span.soft', name)));
  const elements = [
    launchHeading(launch, actions), verdictCard(launch, view), h('.tiles', tiles), view?.element,
    h('.cards', CHARTS.map(chart => chart(launch))),
  ];
  return { elements, views: [view] };
}

/** Says how `after` differs from `before`, in words and colour. */
function change(before, after, better, [less, more] = ['less', 'more']) {
  if (before === after || Math.abs(after / before - 1) < 0.005) return h('span.soft', 'the same');
  const [factor, direction] = after < before ? [before / after, -1] : [after / before, 1];
  const word = direction < 0 ? less : more;
  const text = !Number.isFinite(factor) ? (after ? 'new' : 'gone')
    : factor >= 1.5 || less === 'faster' ? `${short(factor)}× ${word}` : `${percent(Math.abs(after / before - 1))} ${word}`;
  return h(!better || factor < 1.02 ? 'span' : direction === better ? 'span.good' : 'span.bad', text);
}

function comparisonVerdict(before, after) {
  const isTimed = before.cycles && after.cycles;
  const [a, b, format] = isTimed ? [before.seconds, after.seconds, duration] : [before.instructions, after.instructions, amount];
  const labels = launch => [...new Set([...launch.findings.map(({ kind }) => words(kind)), ...launch.advice.map(({ label }) => label)])];
  const only = (launch, other) => labels(launch).filter(label => !labels(other).includes(label)).join(', ');
  const [gone, added] = [only(before, after), only(after, before)];
  return h('p.verdict', `${isTimed ? 'Time goes' : 'Warp instructions go'} from ${format(a)} to ${format(b)}: `,
    change(a, b, -1, isTimed ? ['faster', 'slower'] : ['fewer', 'more']), '.', gone && ` Gone: ${gone}.`, added && ` New: ${added}.`);
}

function showComparison(before, after, ...actions) {
  const launches = [before, after];
  const views = launches.map(launch => launch.code && new CodeView(launch));
  if (views.every(Boolean)) views.forEach((view, side) => view.compareWith(views[1 - side]));
  const columns = FIGURES.map(([name, value, format, better]) => ({ name, values: launches.map(value), format, better }))
    .filter(({ values }) => values.some(Number.isFinite));
  const row = (title, cell) => h('tr', h('td.soft', title), columns.map(column => h('td', cell(column))));
  const table = h('table', h('tr', h('th'), columns.map(({ name }) => h('th', name))),
    ['Before', 'After'].map((title, side) => row(title, ({ values, format }) => (Number.isFinite(values[side]) ? format(values[side]) : '–'))),
    row('Change', ({ values, better }) => values.every(Number.isFinite) && change(...values, better)));
  const beside = make => {
    const sides = launches.map(make);
    const tagged = (element, side) => h('', { 'data-side': side ? 'After' : 'Before' }, element);
    return sides.some(Boolean) && h('.beside', sides.map(tagged));
  };
  const elements = [
    h('section.card', h('.spread', comparisonVerdict(before, after), actions), h('.scroll', table)),
    beside(launch => launchHeading(launch)),
    beside((launch, side) => verdictCard(launch, views[side])),
    beside((_, side) => views[side]?.element),
    ...CHARTS.map(chart => beside(launch => chart(launch))),
  ];
  return { elements, views };
}
