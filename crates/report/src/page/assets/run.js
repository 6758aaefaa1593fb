// Turns a run's stored columns into objects, for the launches that are looked at.

/** The bytes of a sector, and of one pass through the banks of shared memory. */
const [SECTOR, PASS] = [32, 128];
const COUNTS = ['issued', 'lanes', 'divergent', 'requests', 'sectors', 'idealSectors', 'wavefronts', 'idealWavefronts'];

/** The counts of one instruction, or the sum of several. */
class Cost {
  constructor(run) {
    for (const name of COUNTS) this[name] = 0;
    this.stalls = run.stalls.map(() => 0);
    this.cycles = 0;
  }

  add(other) {
    for (const name of [...COUNTS, 'cycles']) this[name] += other[name];
    other.stalls.forEach((cycles, stall) => (this.stalls[stall] += cycles));
    return this;
  }
}

class Run {
  constructor(data) {
    Object.assign(this, data);
    this.count = data.launches.name.length;
    this.isTimed = data.launches.time.some(Boolean);
    this.listingsById = new Map(data.listings.map(listing => [listing.id, listing]));
    this.findingsByKernel = groupBy(data.findings, finding => finding.kernel);
    this.all = Array.from({ length: this.count }, (_, index) => new Launch(this, index));
    this.size = sum(this.all, launch => launch.size);
  }

  describeSize(size) {
    return this.isTimed ? duration(size) : `${amount(size)} instr.`;
  }
}

class Launch {
  constructor(run, index) {
    Object.assign(this, { run, index });
    this.name = this.text('name');
    this.instructions = this.stored('instructions');
    this.cycles = this.stored('time')?.[0];
    this.seconds = this.cycles / (run.gpu.clock_mhz * 1e6);
    /** What launches are ranked by. */
    this.size = run.isTimed ? this.seconds || 0 : this.instructions;
  }

  stored(column) {
    return this.run.launches[column][this.index];
  }

  text(column) {
    return this.run.strings[this.stored(column)];
  }

  get findings() {
    return this.run.findingsByKernel.get(this.text('symbol')) ?? [];
  }

  get shape() {
    const shape = this.stored('shape');
    const [grid, block] = [shape.slice(0, 3), shape.slice(3, 6)];
    const volume = sizes => sizes[0] * sizes[1] * sizes[2];
    return { grid, block, blocks: volume(grid), warps: Math.ceil(volume(block) / 32), registers: shape[6], shared: shape[7] };
  }

  get counts() {
    const [lanes, requests, sectors, idealSectors, wavefronts, idealWavefronts] = this.stored('counts');
    return { lanes, requests, sectors, idealSectors, wavefronts, idealWavefronts };
  }

  get advice() {
    return this.stored('advice').map(([label, problem, remedy, pc]) => {
      [label, problem, remedy] = [label, problem, remedy].map(index => this.run.strings[index]);
      return { label, problem, remedy, pc };
    });
  }

  /** The blocks that each resource allows, the fewest, and the share of the warp slots that those take. */
  get occupancy() {
    const limits = this.stored('limits').map(blocks => blocks || Infinity);
    const blocks = Math.min(...limits);
    return { limits, blocks, possible: (blocks * this.shape.warps) / this.run.gpu.warps };
  }

  get time() {
    if (!this.cycles) return null;
    const [, occupancy, stalls, loads, [l1Reads, l1Hits, l2Reads, l2Writes, l2Hits, dramReads, dramWrites]] = this.stored('time');
    return {
      occupancy: occupancy / 1000,
      stalls: pairs(stalls),
      loads: pairs(loads).map(([unit, load]) => [this.run.strings[unit], load / 1000]),
      l1Reads, l1Hits, l2Reads, l2Writes, l2Hits, dramReads, dramWrites,
    };
  }

  /** Every instruction of the functions that ran, with its cost, or null if that was not recorded. */
  get code() {
    if (this.loadedCode || !this.stored('profile')) return this.loadedCode ?? null;
    const [index, isBorrowed] = this.stored('profile');
    const { launch, listings, rows } = this.run.profiles[index];
    const costs = new Map(rows.map(([pc, ...numbers]) => {
      const cost = new Cost(this.run);
      COUNTS.forEach((name, at) => (cost[name] = numbers[at]));
      pairs(numbers.slice(COUNTS.length)).forEach(([stall, cycles]) => (cost.stalls[stall] = cycles));
      cost.cycles = sum(cost.stalls);
      return [pc, cost];
    }));
    const sites = this.findings.flatMap(finding => finding.sites.map(site => ({ finding, site })));
    const found = groupBy(sites, ({ site }) => `${site.offset} ${site.function}`);
    const none = new Cost(this.run);
    const functions = listings.map(id => this.run.listingsById.get(id));
    const instructions = functions.flatMap(listing => listing.instructions.map(({ offset, text, line, access }) => ({
      listing, offset, text, access,
      pc: listing.address + offset,
      path: line && listing.sources[line[0]].path,
      line: line?.[1],
      cost: costs.get(listing.address + offset) ?? none,
      findings: (found.get(`${offset} ${listing.symbol}`) ?? []).map(({ finding }) => finding),
    })));
    return (this.loadedCode = { functions, instructions, launch, isBorrowed });
  }
}
