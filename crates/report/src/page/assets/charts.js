// The cards under a launch's code. Each takes a launch, and gives nothing if it lacks the figures.

function loadCard({ time }) {
  if (!time) return null;
  const rows = time.loads.map(([unit, share], rank) => ({
    label: capital(unit.replace(/^the /, '')), share, value: percent(share), strong: rank === 0,
  }));
  return card('Busiest units', bars(rows), note('Share of each unit’s peak, while it had blocks to serve.'));
}

function stallCard({ time, run }) {
  if (!time) return null;
  const total = sum(time.stalls, ([, cycles]) => cycles);
  const rows = time.stalls.map(([stall, cycles]) => {
    const [name, title] = run.stalls[stall];
    return { label: capital(words(name)), title, share: cycles / total, value: percent(cycles / total), colour: stallColour(name) };
  });
  const shown = rows.sort((a, b) => b.share - a.share).filter(row => row.share >= 0.002).slice(0, 7);
  if (!shown.length) return null;
  shown[0].strong = true;
  return card('What warps do with their cycles', bars(shown), note(`${shown[0].label}: ${shown[0].title.replace(/^It/, 'it')}`));
}

function occupancyCard({ occupancy: { limits, blocks, possible }, shape, time, run: { gpu } }) {
  const demands = [
    `${counted(shape.warps, 'warp')} a block`, `${shape.registers} registers`, `${bytes(shape.shared)} shared`, 'Block slots',
  ];
  const most = limits.at(-1);
  const limiting = limits.map((allowed, at) => ({
    label: demands[at],
    share: allowed / most,
    value: Number.isFinite(allowed) ? whole(allowed) : 'any',
    strong: allowed === blocks,
    colour: allowed === blocks ? 'var(--c1)' : 'var(--c7)',
  }));
  const warps = (label, share) => ({ label, share, value: `${short(share * gpu.warps)} of ${gpu.warps}` });
  const waves = shape.blocks / (blocks * gpu.sms);
  return card('Occupancy',
    bars([warps('Possible warps', possible), time && warps('Achieved', time.occupancy)].filter(Boolean)),
    h('p.soft.small.between', 'Blocks that each resource allows on an SM'),
    bars(limiting),
    note(`The grid’s ${counted(shape.blocks, 'block')} fill the GPU ${short(waves)} times.`));
}

function memoryCard(launch) {
  const { counts, time, seconds } = launch;
  if (!counts.requests) return null;
  const level = (name, detail) => h('.level', h('b', name), h('span.soft', detail));
  const hits = (found, all) => (all ? `${percent(found / all)} hits` : 'no reads');
  const flow = (arrow, size, what) => h('span', `${arrow} ${bytes(size)} `, h('span.soft', what));
  const widest = Math.max(counts.sectors * SECTOR, counts.wavefronts * PASS, time ? time.dramReads + time.dramWrites : 0);
  const link = (size, ...flows) => h('.link', h('', flows), h('i', { style: `width:${2 + 14 * Math.min(ratio(size, widest), 1)}px` }),
    h('span', time && rate(size / seconds, 'B')));
  const both = (reads, writes) => link(reads + writes, flow('↑', reads, 'read'), flow('↓', writes, 'written'));
  const wasted = (used, ideal) => link(used, flow('↕', used, 'moved'), ideal < used && flow('↕', ideal, 'needed'));
  return card('Memory traffic',
    h('.hierarchy',
      counts.wavefronts > 0 && [
        level('Shared memory', `${amount(counts.wavefronts)} passes`),
        wasted(counts.wavefronts * PASS, counts.idealWavefronts * PASS),
      ],
      level('Warps', `${amount(counts.requests)} requests`),
      wasted(counts.sectors * SECTOR, counts.idealSectors * SECTOR),
      level('L1 cache', time && hits(time.l1Hits, time.l1Reads)),
      time && [
        both(time.l2Reads * SECTOR, time.l2Writes * SECTOR),
        level('L2 cache', hits(time.l2Hits, time.l2Reads + time.l2Writes)),
        both(time.dramReads, time.dramWrites),
        level('DRAM', `peak ${rate(launch.run.gpu.peaks.dram * launch.run.gpu.clock_mhz * 1e6, 'B')}`),
      ]),
    !time && note('Run with --timing for the caches and DRAM.'));
}

function accessCard({ code, run }) {
  const kinds = groupBy(code?.instructions.filter(({ access, cost }) => access && cost.requests) ?? [], ({ access }) => access);
  if (!kinds.size) return null;
  const rows = [...kinds].map(([kind, instructions]) => {
    const cost = instructions.reduce((total, { cost }) => total.add(cost), new Cost(run));
    const [used, ideal] = cost.sectors ? [cost.sectors, cost.idealSectors] : [cost.wavefronts, cost.idealWavefronts];
    const cells = [amount(cost.requests), short(used / cost.requests), short(ideal / cost.requests)];
    return h(ratio(used, ideal) >= run.wasteful ? 'tr.warn' : 'tr', h('td', capital(words(kind))), cells.map(cell => h('td', cell)));
  });
  return card('Accesses', h('.scroll', h('table', h('tr', ['', 'Requests', 'Cost', 'Ideal'].map(text => h('th', text))), rows)),
    note('A request is one warp’s access. It costs 32-byte sectors, or passes through the banks of shared memory.'));
}

const ARITHMETIC = ['f16', 'f32', 'f64', 'tensor'];

/** Work against bytes at each level of memory. A kernel without floating point is measured in instructions. */
function rooflineCard(launch) {
  const { time, counts, seconds, run: { gpu } } = launch;
  const [kind, work] = launch.stored('flops') ?? [null, launch.instructions];
  const [hertz, unit] = [gpu.clock_mhz * 1e6, kind ? 'FLOP' : 'instr'];
  const peak = hertz * (kind ? gpu.peaks.flops[ARITHMETIC.indexOf(kind)] : gpu.peaks.instructions);
  const levels = [
    ['L1', gpu.peaks.l1, counts.sectors * SECTOR, 'var(--c2)'],
    ['L2', gpu.peaks.l2, time && (time.l2Reads + time.l2Writes) * SECTOR, 'var(--c3)'],
    ['DRAM', gpu.peaks.dram, time && time.dramReads + time.dramWrites, 'var(--c1)'],
  ].map(([name, perCycle, moved, colour]) => ({ name, colour, bandwidth: perCycle * hertz, intensity: moved ? work / moved : null }));
  const points = levels.filter(level => level.intensity);
  if (!points.length) return null;

  const reached = time && work / seconds;
  const across = [...points.map(level => level.intensity), ...levels.map(level => peak / level.bandwidth)];
  const [left, right] = [Math.floor(Math.log10(Math.min(...across) / 2)), Math.ceil(Math.log10(Math.max(...across) * 2))];
  const [low, high] = [Math.floor(Math.log10(Math.min(reached || peak, peak / 20) / 2)), Math.log10(peak * 3)];
  const box = { left: 44, right: 346, top: 6, bottom: 176 };
  const x = value => box.left + ((Math.log10(value) - left) / (right - left)) * (box.right - box.left);
  const y = value => box.bottom - ((Math.log10(value) - low) / (high - low)) * (box.bottom - box.top);
  const decades = (from, to) => {
    const step = Math.ceil((to - from) / 6);
    return Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, at) => 10 ** (from + at * step));
  };
  const line = (x1, y1, x2, y2, attributes) => svg('line', { x1, y1, x2, y2, ...attributes });
  const label = (x, y, anchor, text, attributes) => svg('text', { x, y, 'text-anchor': anchor, ...attributes }, text);
  const tick = value => scaled(value, ['', 'k', 'M', 'G', 'T', 'P']);
  const roof = ({ bandwidth, colour }) => {
    const start = Math.max(10 ** left, 10 ** low / bandwidth);
    return line(x(start), y(start * bandwidth), x(peak / bandwidth), y(peak), { class: 'roof', style: `stroke:${colour}` });
  };
  const point = ({ name, intensity, colour }, rank) => (reached
    ? svg('circle', { cx: x(intensity), cy: y(reached), r: 7 - 1.5 * rank, style: `fill:${colour}` },
      svg('title', {}, `${name}: ${short(intensity)} ${unit} a byte`))
    : line(x(intensity), box.top, x(intensity), box.bottom, { class: 'roof', 'stroke-dasharray': '3 4', style: `stroke:${colour}` }));
  const allowed = Math.min(peak, ...points.map(level => level.intensity * level.bandwidth));
  const summary = reached
    ? `${rate(reached, unit)}, which is ${percent(reached / allowed)} of what the roofs allow it.`
    : `The roofs allow it ${rate(allowed, unit)} at most. Run with --timing to see where it is.`;
  return card('Roofline',
    svg('svg', { viewBox: '0 0 360 208', class: 'roofline', role: 'img', 'aria-label': summary },
      decades(left, right).map(at => [line(x(at), box.top, x(at), box.bottom), label(x(at), box.bottom + 13, 'middle', tick(at))]),
      decades(low, high).map(at => [line(box.left, y(at), box.right, y(at)), label(box.left - 5, y(at) + 3, 'end', tick(at))]),
      label((box.left + box.right) / 2, 205, 'middle', `${unit} a byte`),
      label(-(box.top + box.bottom) / 2, 9, 'middle', `${unit}/s`, { transform: 'rotate(-90)' }),
      levels.map(roof),
      line(x(peak / largest(levels, level => level.bandwidth)), y(peak), box.right, y(peak), { class: 'roof' }),
      label(box.right - 2, y(peak) - 5, 'end', `${kind ?? 'issue'} ${rate(peak, unit)}`),
      points.map(point)),
    legend(levels.map(({ name, colour }) => [name, colour])),
    note(summary));
}

const CHARTS = [loadCard, stallCard, occupancyCard, rooflineCard, memoryCard, accessCard];
