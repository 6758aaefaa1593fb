// The page of one run or two: the list of launches, and which of them is shown.

const LAUNCH_ROW = 54;
const RUNS = DATA.map(data => new Run(data));
const [FIRST, LAST] = [RUNS[0], RUNS.at(-1)];

/** Pairs the nth launches of a kernel in the two runs. What is left pairs in order, as a renamed kernel needs. */
function pairLaunches() {
  const waiting = groupBy([...FIRST.all].reverse(), launch => launch.name);
  const entries = LAST.all.map(launch => ({ launch, before: waiting.get(launch.name)?.pop() }));
  const paired = new Set(entries.map(({ before }) => before));
  const left = FIRST.all.filter(launch => !paired.has(launch)).reverse();
  for (const entry of entries) entry.before ??= left.pop();
  for (const entry of entries) entry.only = !entry.before && 'after';
  return [...entries, ...left.reverse().map(launch => ({ launch, only: 'before' }))];
}

const ENTRIES = RUNS.length > 1 ? pairLaunches() : LAST.all.map(launch => ({ launch }));
const LONGEST = largest(ENTRIES, ({ launch }) => launch.size);
const state = { entry: null, baseline: null, filter: '', order: 'launch' };
const content = h('main');
const list = new Rows(LAUNCH_ROW, drawEntry);

function drawEntry(entry) {
  const { launch, before, only, repeats } = entry;
  const size = repeats ? sum(repeats, ({ launch }) => launch.size) : launch.size;
  const isChosen = entry === state.entry || repeats?.includes(state.entry);
  const isComparable = before && before.run.isTimed === launch.run.isTimed;
  const label = only ? h('span.soft', `only ${only}`)
    : isComparable && !repeats ? change(before.size, launch.size, -1, launch.run.isTimed ? ['faster', 'slower'] : ['fewer', 'more'])
      : launch.findings.length ? h('span.bad', words(launch.findings[0].kind))
        : h('span.soft', launch === state.baseline ? 'baseline' : launch.text('label'));
  return h(isChosen ? '.entry.chosen' : '.entry', { onclick: () => choose(entry), title: launch.name },
    h('span.clip', launch.name), h('span', size ? launch.run.describeSize(size) : 'not timed'),
    h('span.small.clip', h('span.soft', repeats ? `${whole(repeats.length)}× ` : `#${launch.index} `), label),
    track({ share: ratio(size, repeats ? launch.run.size : LONGEST) }));
}

function arrange() {
  const wanted = state.filter.toLowerCase();
  let entries = ENTRIES.filter(({ launch }) => `#${launch.index} ${launch.name} ${launch.text('label')}`.toLowerCase().includes(wanted));
  if (state.order !== 'launch') entries.sort((a, b) => b.launch.size - a.launch.size);
  if (state.order === 'kernel') {
    const kernels = [...groupBy(entries, ({ launch }) => launch.name).values()];
    const total = ({ repeats }) => sum(repeats, ({ launch }) => launch.size);
    entries = kernels.map(repeats => ({ ...repeats[0], repeats })).sort((a, b) => total(b) - total(a));
  }
  list.show(entries);
}

function runProblems() {
  const items = RUNS.flatMap(run => [
    ...(run.findingsByKernel.get(null) ?? []).map(finding => findingItem(finding)),
    ...run.problems.map(message => h('li.bad', h('b', 'Error'), h('p', capital(message)))),
  ]);
  return items.length > 0 && h('section.card', h('ul.advice.alone', items.slice(0, 50)), items.length > 50 && note(`And ${items.length - 50} more.`));
}

function choose(entry) {
  state.entry = entry.repeats?.[0] ?? entry;
  const { launch } = entry;
  const before = state.baseline && state.baseline !== launch ? state.baseline : entry.before;
  const setBaseline = baseline => () => {
    state.baseline = baseline;
    choose(entry);
  };
  const action = state.baseline
    ? h('button', { onclick: setBaseline(null) }, state.baseline === launch ? 'Now choose another launch, or cancel' : 'Stop comparing')
    : RUNS.length === 1 && ENTRIES.length > 1 && h('button', { onclick: setBaseline(launch) }, 'Compare with another launch');
  const { elements, views } = before ? showComparison(before, launch, action) : showLaunch(launch, action);
  content.replaceChildren(...[runProblems(), ...elements].filter(Boolean));
  views.forEach(view => view?.start());
  list.reveal(entry);
  history.replaceState(null, '', `#${ENTRIES.indexOf(state.entry)}`);
}

function start() {
  const both = describe => [...new Set(RUNS.map(describe))].join(' → ');
  const facts = [run => run.gpu.product, run => counted(run.count, 'launch', 'es'), run => run.describeSize(run.size)];
  const orders = [['launch', 'In order'], ['size', 'Longest first'], ['kernel', 'By kernel']];
  const update = changes => {
    Object.assign(state, changes);
    list.element.scrollTop = 0;
    arrange();
  };
  const oninput = event => update({ filter: event.target.value });
  const controls = h('.controls', h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter launches', oninput }),
    menu('', orders, state.order, order => update({ order })));
  document.body.append(
    pageHeader(both(run => run.title), facts.map(both).join(' · ')),
    h('.layout', h('nav', controls, list.element), content));
  arrange();
  if (!ENTRIES.length) {
    content.append(...[runProblems(), h('p.verdict', 'No kernel was launched.')].filter(Boolean));
    return;
  }
  list.onArrows(() => list.items.find(entry => entry === state.entry || entry.repeats?.includes(state.entry)), choose);
  const linked = () => ENTRIES[parseInt(location.hash.slice(1), 10)];
  addEventListener('hashchange', () => linked() && choose(linked()));
  const weight = ({ launch, before }) => (before ? Math.abs(before.size - launch.size) : launch.size);
  const weightiest = ENTRIES.reduce((most, entry) => (weight(entry) > weight(most) ? entry : most));
  choose(linked() ?? ENTRIES.find(({ launch }) => launch.findings.length) ?? weightiest);
}

start();
