// The page of a sweep: a chart for each program, their mean, the jobs that failed, and the table.

/** Each figure's column, name and format. */
const FIGURES = [
  ['cycles', 'Cycles', amount],
  ['microseconds', 'Time', value => duration(value / 1e6)],
  ['warp_instructions', 'Warp instructions', amount],
  ['ipc', 'IPC', short],
  ['occupancy', 'Occupancy', percent],
  ['active_lanes', 'Active lanes', short],
  ['l1_hit_rate', 'L1 hits', percent],
  ['l2_hit_rate', 'L2 hits', percent],
  ['dram_bytes', 'DRAM traffic', bytes],
  ['bank_conflicts', 'Bank conflicts', amount],
].filter(([key]) => DATA.rows.some(row => key in (row.measured?.total ?? {})));
/** The page shows no more bars in a chart, and no more rows in the table, than this. The CSV has all. */
const MOST_SHOWN = 2000;

const figureOf = (row, key) => row.measured?.total[key];
const axis = (name, of) => ({ name, of, values: [...new Set(DATA.rows.map(of))] });
const ALL_AXES = [axis('GPU', row => row.gpu), ...DATA.settings.map((name, at) => axis(name, row => row.values[at]))];
const AXES = ALL_AXES.filter(({ values }) => values.length > 1);
const isWord = text => /^[a-z]/i.test(text) && !['true', 'false'].includes(text);
const nameValue = ({ name, of }, row) => (isWord(of(row)) ? of(row) : `${name.split('.').pop()} ${of(row)}`);
const labelOf = (row, axes = AXES) => axes.map(axis => nameValue(axis, row)).join(' · ') || row.gpu;

const differsInGpu = AXES[0] === ALL_AXES[0];
const state = { figure: FIGURES[differsInGpu && FIGURES.length > 1 ? 1 : 0], colour: AXES.at(-1), fixed: new Map(), sort: null, descending: false };
const content = h('main');

/** Bars in groups that differ only in the axis that has the colours. */
function chart(rows, valueOf, format) {
  const { colour } = state;
  const others = AXES.filter(axis => axis !== colour && !state.fixed.get(axis));
  const groups = [...groupBy(rows.slice(0, MOST_SHOWN), row => labelOf(row, others)).values()];
  const most = largest(rows, row => valueOf(row) ?? 0);
  const stalled = row => Object.entries(row.measured?.total ?? {}).filter(([key]) => key.startsWith('stall_'));
  const bar = row => {
    const [value, label] = [valueOf(row), labelOf(row, AXES.filter(axis => !state.fixed.get(axis)))];
    const share = ratio(value ?? 0, most);
    const parts = colour === 'stalls' && stalled(row).map(([key, part]) =>
      ({ share: share * part, colour: stallColour(key.slice(6)), title: `${words(key.slice(6))} ${percent(part)}` }));
    const index = colour?.values?.indexOf(colour.of(row)) ?? 0;
    const text = value === undefined ? h('span.bad', 'failed') : format(value);
    return { label, title: label, value: text, parts: parts || [{ share, colour: `var(--c${index % 8})` }] };
  };
  const element = bars(groups.flat().map(bar));
  let at = 0;
  for (const group of groups.slice(0, -1)) element.children[(at += group.length)].classList.toggle('break', group.length > 1);
  const stalls = [...STALL_COLOURS.keys(), 'other'].map(name => [words(name), stallColour(name)]);
  return [element, colour === 'stalls' && legend(stalls)];
}

/** Over the programs that have the figure everywhere, each relative to its first configuration. */
function meanCard(programs, key) {
  const complete = programs.filter(rows => rows.every(row => figureOf(row, key) > 0));
  if (complete.length < 2 || complete[0].length < 2 || state.colour === 'stalls') return null;
  const means = new Map(complete[0].map((row, at) =>
    [row, Math.exp(sum(complete, rows => Math.log(figureOf(rows[at], key) / figureOf(rows[0], key))) / complete.length)]));
  return card(`Geometric mean of ${complete.length} programs`, chart(complete[0], row => means.get(row), mean => `${mean.toFixed(3)}×`),
    note(`Relative to ${labelOf(complete[0][0])}.`));
}

const link = (path, text) => path && h('a', { href: `./${path}` }, text);

function failures(rows) {
  const failed = rows.filter(row => row.failure).slice(0, MOST_SHOWN);
  return failed.length > 0 && card(`${counted(failed.length, 'job')} failed`, failed.map((row, at) => h('details', { open: at === 0 },
    h('summary', `${row.program} on ${labelOf(row)}: `, h('span.bad', row.failure)),
    h('pre', row.log_tail || 'The log is empty.'), link(row.log, 'The whole log'))));
}

function table(rows) {
  const text = (name, of) => ({ name, of, format: String, isText: true });
  const columns = [
    text('Program', row => row.program), ...ALL_AXES.map(({ name, of }) => text(name, of)), text('Status', row => row.failure ?? 'ok'),
    ...FIGURES.map(([key, name, format]) => ({ name, of: row => figureOf(row, key), format })),
  ];
  const by = columns[state.sort];
  const order = (a, b) => (by.isText ? a.localeCompare(b, 'en', { numeric: true }) : (a ?? Infinity) - (b ?? Infinity));
  const sorted = by ? [...rows].sort((a, b) => (state.descending ? -1 : 1) * order(by.of(a), by.of(b))) : rows;
  const heading = ({ name, isText }, at) => {
    const onclick = () => update({ sort: at, descending: state.sort === at && !state.descending });
    return h(isText ? 'th.text' : 'th', { onclick }, name, state.sort === at && (state.descending ? ' ↓' : ' ↑'));
  };
  const cell = (row, { of, format, isText }) => h(isText ? 'td.text' : 'td', of(row) !== undefined && format(of(row)));
  const line = row => h(row.failure ? 'tr.bad' : 'tr', columns.map(column => cell(row, column)),
    h('td', link(row.report, 'profile'), link(row.log, 'log')));
  return h('section.card',
    h('.spread', h('h3', 'All jobs'), h('.controls.small', link('results.csv', 'results.csv'), link('kernels.csv', 'kernels.csv'))),
    h('.scroll.results', h('table', h('tr', columns.map(heading), h('th')), sorted.slice(0, MOST_SHOWN).map(line))),
    rows.length > MOST_SHOWN && note(`These are the first ${whole(MOST_SHOWN)} of ${whole(rows.length)}.`));
}

function controls() {
  const colours = [...AXES.map(axis => [axis, axis.name]), ...(FIGURES.length > 1 ? [['stalls', 'stall reason']] : [])];
  if (!AXES.length) colours.unshift([undefined, 'nothing']);
  const filter = axis => menu(axis.name, [[undefined, 'all'], ...axis.values.map(value => [value, value])], state.fixed.get(axis),
    value => update({ fixed: state.fixed.set(axis, value) }));
  return h('.controls',
    menu('Show', FIGURES.map(figure => [figure, figure[1]]), state.figure, figure => update({ figure })),
    menu('Colour by', colours, state.colour, colour => update({ colour })), AXES.map(filter));
}

function update(changes) {
  Object.assign(state, changes);
  const rows = DATA.rows.filter(row => AXES.every(axis => [undefined, axis.of(row)].includes(state.fixed.get(axis))));
  const programs = groupBy(rows, row => row.program);
  const [key, , format] = state.figure ?? [];
  const charts = key && h('.cards', meanCard([...programs.values()], key),
    [...programs].map(([name, rows]) => card(name, chart(rows, row => figureOf(row, key), format))));
  content.replaceChildren(...[charts, failures(rows), table(rows)].filter(Boolean));
}

document.body.append(pageHeader(DATA.title, counted(DATA.rows.length, 'job')), h('main.top', FIGURES.length > 0 && controls()), content);
update({});
