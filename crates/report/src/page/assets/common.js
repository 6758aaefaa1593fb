// What the pages share: building elements, and writing numbers. Data only ever becomes text nodes and attribute values.

const DATA = JSON.parse(document.getElementById('data').textContent);

function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** An element from `tag.class.class`, optional attributes, and children. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag || 'div');
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return furnish(element, { class: classes.join(' ').trim() || null, ...attributes }, children);
}

function svg(tag, attributes, ...children) {
  return furnish(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

const sum = (items, value = item => item) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value = item => item) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const ratio = (part, whole) => (whole ? part / whole : 0);
const pairs = list => Array.from({ length: list.length / 2 }, (_, at) => [list[2 * at], list[2 * at + 1]]);
const words = name => name.replaceAll('_', ' ');
const capital = text => text.charAt(0).toUpperCase() + text.slice(1);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

const WHOLE = new Intl.NumberFormat('en-US');
const whole = number => WHOLE.format(Math.round(number));
const short = number => (Math.abs(number) >= 100 ? whole(number) : String(Number(number.toPrecision(3))));
const percent = share => `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;
const counted = (count, noun, plural = 's') => `${whole(count)} ${noun}${count === 1 ? '' : plural}`;

function scaled(number, units, step = 1000) {
  let unit = 0;
  for (; number >= step - 0.5 && unit < units.length - 1; unit++) number /= step;
  return short(number) + units[unit];
}
const amount = number => (number < 1e4 ? short(number) : scaled(number, ['', ' k', ' M', ' G', ' T']));
const bytes = number => scaled(number, [' B', ' KB', ' MB', ' GB', ' TB'], 1024);
const rate = (perSecond, unit) => scaled(perSecond, ['', 'k', 'M', 'G', 'T', 'P'].map(prefix => ` ${prefix}${unit}/s`));
const duration = seconds => scaled(seconds * 1e9, [' ns', ' µs', ' ms', ' s']);

/** Warm colours wait for memory, and cool ones for the core. */
const STALL_COLOURS = new Map(Object.entries({
  issued: 2, not_selected: 7, pipe_busy: 0, fixed_latency: 6, long_latency: 1, memory_throttle: 4, short_latency: 5, barrier: 3,
}));
const stallColour = name => (STALL_COLOURS.has(name) ? `var(--c${STALL_COLOURS.get(name)})` : 'var(--soft)');

/** A bar made of parts `{share, colour, title}`. */
function track(...parts) {
  return h('.track', parts.map(({ share, colour = 'var(--c0)', title }) =>
    h('i', { title, style: `width:${100 * Math.min(share, 1)}%;--colour:${colour}` })));
}

/** Rows of `{label, value, title, strong}`, each with a bar of its `parts`, or of its own `share` and `colour`. */
function bars(rows) {
  return h('.bars', rows.map(row => h(row.strong ? '.strong' : '', { title: row.title },
    h('span.clip', row.label), track(...(row.parts ?? [row])), h('span.value', row.value))));
}

const legend = entries => h('.legend', entries.map(([name, colour]) => h('span', h('i', { style: `--colour:${colour}` }), name)));
const card = (title, ...children) => h('section.card', h('h3', title), children);
const note = text => h('p.note', text);

/** A labelled menu of `[value, text]`. */
function menu(label, options, chosen, choose) {
  const onchange = event => choose(options[event.target.selectedIndex][0]);
  const entries = options.map(([value, text]) => h('option', { selected: value === chosen }, text));
  return h('label', label, h('select', { onchange, 'aria-label': label || 'Order' }, entries));
}

function pageHeader(title, facts) {
  document.title = `${title} · warpsmith`;
  const onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    style.colorScheme = isDark ? 'light' : 'dark';
  };
  return h('header', h('b', 'warpsmith'), h('h1.clip', { title }, title), h('span.soft.small.clip', facts),
    h('button', { onclick, title: 'Light or dark', 'aria-label': 'Light or dark' }, '◐'));
}
