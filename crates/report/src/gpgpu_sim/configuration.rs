//! Makes a profile of a `gpgpusim.config`.
//!
//! It starts from the built-in profile of the nearest architecture, and changes what the configuration speaks of.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Write;

use profile::{Profile, WARP_SIZE};

/// The cycles to the L2 and back that GPGPU-Sim spends in its network and queues, beyond the latencies that it is given.
const NETWORK_LATENCY: f64 = 32.0;

/// A profile, and what it lacks of the configuration.
pub struct Imported {
    /// Commented TOML, which ends with the options that have no counterpart.
    pub text: String,
    /// Their names.
    pub unmatched: Vec<String>,
}

struct Entry {
    name: String,
    value: String,
    line: usize,
    is_used: Cell<bool>,
}

/// One value of the profile, with the options that it comes from.
struct Change<'a> {
    key: &'static str,
    value: String,
    origins: Vec<&'a Entry>,
}

/// Why a rule gives no value.
enum Stop {
    /// An option that it needs is not there.
    Absent,
    Mistake(String),
}

struct Importer<'a> {
    entries: &'a [Entry],
    /// What the current rule has read.
    read: RefCell<Vec<&'a Entry>>,
    changes: RefCell<Vec<Change<'a>>>,
}

/// An error starts with its line, where it has one.
pub fn import(text: &str, name: &str) -> Result<Imported, String> {
    let entries = parse(text)?;
    let importer = Importer { entries: &entries, read: RefCell::default(), changes: RefCell::default() };
    let base = importer.architecture()?;
    importer.core()?;
    importer.pipelines()?;
    importer.caches()?;
    importer.dram()?;
    let changes = importer.changes.into_inner();

    // GPGPU-Sim has a scoreboard of registers, and one L2 that is equally far from all.
    let fixed = ["core.dependencies=register", "l2.partitions=1", "core.shared_reserved=0"].map(String::from);
    let named = ["name", "product"].map(|key| format!("{key}={}", toml::Value::from(name)));
    let settings = changes.iter().map(|change| format!("{}={}", change.key, change.value));
    let profile = Profile::load(base, &fixed.into_iter().chain(named).chain(settings).collect::<Vec<_>>());
    let profile = profile.map_err(|error| {
        let why = error.to_string().split_once(": ").map(|(_, why)| why.to_owned()).unwrap_or_default();
        let culprit = changes.iter().find(|change| error.to_string().contains(change.key));
        culprit.map_or(why.clone(), |change| change.origins[0].mistake(&why))
    })?;

    let mut text = format!("# Imported from GPGPU-Sim. A value that names no option is that of the profile {base}.\n");
    let mut table = String::new();
    for line in toml::to_string(&profile).expect("a profile is a table").lines() {
        if let Some(name) = line.strip_prefix('[') {
            table = name.replace(']', ".");
        }
        let key = format!("{table}{}", line.split(' ').next().unwrap_or_default());
        let origins = changes.iter().filter(|change| change.key == key).flat_map(|change| &change.origins);
        let names: BTreeSet<String> = origins.map(|entry| format!(" -{}", entry.name)).collect();
        let _ = writeln!(text, "{line}{}{}", if names.is_empty() { "" } else { " #" }, String::from_iter(names));
    }
    let unmatched: Vec<&Entry> = entries.iter().filter(|entry| !entry.is_used.get()).collect();
    text += "\n# These options have no counterpart.\n";
    for Entry { name, value, .. } in &unmatched {
        let _ = writeln!(text, "# {}", format!("-{name} {value}").replace(char::is_control, " "));
    }
    Ok(Imported { text, unmatched: unmatched.iter().map(|entry| entry.name.clone()).collect() })
}

/// Options and values alternate. Comments start with `#`, and a value in quotes may span lines.
fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let code = lines.map(|(line, number)| (line.split('#').next().unwrap_or_default(), number));
    let mut words = code.flat_map(|(line, number)| line.split_whitespace().map(move |word| (word, number))).peekable();
    let is_option = |word: &str| word.strip_prefix('-').is_some_and(|name| name.starts_with(char::is_alphabetic));
    let mut entries: Vec<Entry> = Vec::new();
    while let Some((word, line)) = words.next() {
        if !is_option(word) {
            return Err(format!("line {line}: expected an option, but found `{word}`"));
        }
        // A switch may stand alone.
        let mut value = words.next_if(|(word, _)| !is_option(word)).map_or("", |(word, _)| word).to_owned();
        while value.starts_with('"') && !value[1..].ends_with('"') {
            value += words.next().ok_or_else(|| format!("line {line}: a quote is left open"))?.0;
        }
        // The last of several counts.
        entries.retain(|entry| entry.name != word[1..]);
        let (name, value) = (word[1..].into(), value.trim_matches('"').into());
        entries.push(Entry { name, value, line, is_used: Cell::new(false) });
    }
    Ok(entries)
}

impl Entry {
    fn mistake(&self, why: &str) -> String {
        format!("line {}: -{} {}: {why}", self.line, self.name, self.value)
    }

    fn parse(&self, field: Option<&str>) -> Result<f64, Stop> {
        let number =
            field.and_then(|field| field.parse().ok()).filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.ok_or_else(|| Stop::Mistake(self.mistake("a number is missing or malformed")))
    }
}

impl<'a> Importer<'a> {
    fn entry(&self, name: &str) -> Result<&'a Entry, Stop> {
        let entry = self.entries.iter().find(|entry| entry.name == name).ok_or(Stop::Absent)?;
        self.read.borrow_mut().push(entry);
        Ok(entry)
    }

    /// One of the numbers between an option's colons or commas.
    fn field(&self, name: &str, index: usize) -> Result<f64, Stop> {
        let entry = self.entry(name)?;
        entry.parse(entry.value.split([':', ',']).nth(index))
    }

    fn number(&self, name: &str) -> Result<f64, Stop> {
        self.field(name, 0)
    }

    /// The default is GPGPU-Sim's.
    fn number_or(&self, name: &str, default: f64) -> Result<f64, Stop> {
        self.number(name).or_else(|stop| if let Stop::Absent = stop { Ok(default) } else { Err(stop) })
    }

    /// The bytes of a cache written `[S|N:]sets:line:ways,...`.
    fn cache(&self, name: &str) -> Result<f64, Stop> {
        let entry = self.entry(name)?;
        if entry.value == "none" {
            return Ok(0.0);
        }
        let mut fields = entry.value.split([':', ',']).skip_while(|field| matches!(*field, "S" | "N"));
        (0..3).map(|_| entry.parse(fields.next())).product()
    }

    /// One of `nbk=16:RCD=12:...`.
    fn dram_timing(&self, name: &str) -> Result<f64, Stop> {
        let entry = self.entry("gpgpu_dram_timing_opt")?;
        let field = entry.value.split(':').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        entry.parse(Some(field.ok_or(Stop::Absent)?))
    }

    /// In MHz: 0 is the core's, 2 the L2's and 3 the DRAM's.
    fn clock(&self, domain: usize) -> Result<f64, Stop> {
        self.field("gpgpu_clock_domains", domain)
    }

    fn set_text(&self, key: &'static str, rule: impl FnOnce() -> Result<String, Stop>) -> Result<(), String> {
        let (value, origins) = (rule(), self.read.take());
        match value {
            Ok(value) if !origins.is_empty() => {
                origins.iter().for_each(|entry| entry.is_used.set(true));
                self.changes.borrow_mut().push(Change { key, value, origins });
                Ok(())
            }
            Ok(_) | Err(Stop::Absent) => Ok(()),
            Err(Stop::Mistake(why)) => Err(why),
        }
    }

    fn set(&self, key: &'static str, rule: impl FnOnce() -> Result<f64, Stop>) -> Result<(), String> {
        self.set_text(key, || Ok(format!("{:.0}", rule()?)))
    }

    fn copy(&self, pairs: &[(&'static str, &str)]) -> Result<(), String> {
        pairs.iter().try_for_each(|&(key, name)| self.set(key, || self.number(name)))
    }

    /// Sets the architecture, and gives the name of the profile to start from.
    fn architecture(&self) -> Result<&'static str, String> {
        let mut sm = None;
        self.set_text("arch", || {
            let number = match self.number("gpgpu_compute_capability_major") {
                Err(Stop::Absent) => self.number("gpgpu_ptx_force_max_capability")?,
                major => 10.0 * major? + self.number_or("gpgpu_compute_capability_minor", 0.0)?,
            };
            Ok(format!("sm_{}", sm.insert(number as u32)))
        })?;
        let sm = sm.ok_or("it has no -gpgpu_compute_capability_major, so its architecture is unknown")?;
        // Chips with a minor number are closer to each other than to the large chip of their generation.
        let distance = |name: &&str| {
            let other = Profile::load(name, &[]).expect("the built-in profiles are valid").arch.sm;
            ((other / 10).abs_diff(sm / 10), other.is_multiple_of(10) != sm.is_multiple_of(10), other.abs_diff(sm))
        };
        Ok(profile::built_in_names().min_by_key(distance).expect("there are built-in profiles"))
    }

    fn core(&self) -> Result<(), String> {
        self.set("core.count", || {
            Ok(self.number("gpgpu_n_clusters")? * self.number_or("gpgpu_n_cores_per_cluster", 3.0)?)
        })?;
        self.set("core.clock_mhz", || self.clock(0))?;
        self.set("core.threads", || match self.field("gpgpu_shader_core_pipeline", 1)? as u32 {
            WARP_SIZE => self.number("gpgpu_shader_core_pipeline"),
            _ => Err(Stop::Mistake(self.entry("gpgpu_shader_core_pipeline")?.mistake("a warp must have 32 threads"))),
        })?;
        self.set("launch.threads", || Ok(self.number("gpgpu_shader_core_pipeline")?.min(1024.0)))?;
        self.copy(&[
            ("core.blocks", "gpgpu_shader_cta"),
            ("core.registers", "gpgpu_shader_registers"),
            ("core.partitions", "gpgpu_num_sched_per_core"),
            ("core.shared", "gpgpu_shmem_size"),
            ("launch.shared_opt_in", "gpgpu_shmem_size"),
        ])?;
        let at_most = |name, default, most| {
            let most = self.number(most)?;
            Ok(self.number_or(name, default)?.min(most))
        };
        self.set("launch.registers", || at_most("gpgpu_registers_per_block", f64::MAX, "gpgpu_shader_registers"))?;
        self.set("launch.shared", || at_most("gpgpu_shmem_per_block", 49152.0, "gpgpu_shmem_size"))?;
        self.set_text("core.scheduler", || match self.entry("gpgpu_scheduler")?.value.split(':').next() {
            Some(name @ ("lrr" | "gto")) => Ok(name.into()),
            Some("two_level_active") => Ok("two-level".into()),
            _ => Err(Stop::Absent),
        })?;
        self.set("pipeline.active_warps", || {
            match self.entry("gpgpu_scheduler")?.value.starts_with("two_level_active") {
                true => self.field("gpgpu_scheduler", 1),
                false => Err(Stop::Absent),
            }
        })
    }

    fn pipelines(&self) -> Result<(), String> {
        self.copy(&[
            ("pipeline.launch_latency", "gpgpu_kernel_launch_latency"),
            ("pipeline.block_latency", "gpgpu_TB_launch_latency"),
            ("pipeline.transcendental_latency", "ptx_opcode_latency_sfu"),
            ("pipeline.double_latency", "ptx_opcode_latency_dp"),
        ])?;
        // GPGPU-Sim counts an SM's units, and gives the intervals of add, max, multiply and multiply-add.
        let intervals = [
            ("pipeline.fma_interval", "ptx_opcode_initiation_fp", 3, "gpgpu_num_sp_units"),
            ("pipeline.alu_interval", "ptx_opcode_initiation_int", 0, "gpgpu_num_int_units"),
            ("pipeline.multiply_interval", "ptx_opcode_initiation_int", 3, "gpgpu_num_int_units"),
            ("pipeline.double_interval", "ptx_opcode_initiation_dp", 3, "gpgpu_num_dp_units"),
            ("pipeline.transcendental_interval", "ptx_opcode_initiation_sfu", 0, "gpgpu_num_sfu_units"),
        ];
        intervals.into_iter().try_for_each(|(key, initiation, operation, units)| {
            self.set(key, || {
                let (interval, partitions) =
                    (self.field(initiation, operation)?, self.number("gpgpu_num_sched_per_core")?);
                // Without units of its own, the work goes to others, which we take to be one for each scheduler.
                let units = Some(self.number_or(units, 0.0)?).filter(|&units| units > 0.0).unwrap_or(partitions);
                Ok((interval * partitions / units).max(1.0))
            })
        })
    }

    fn caches(&self) -> Result<(), String> {
        self.copy(&[("l1.latency", "gpgpu_l1_latency"), ("l1.shared_latency", "gpgpu_smem_latency")])?;
        self.set("pipeline.instruction_l1", || self.cache("gpgpu_cache:il1"))?;
        self.set("constant_cache.size", || self.cache("gpgpu_const_cache:l1"))?;
        let is_unified = || Ok(self.number_or("gpgpu_adaptive_cache_config", 0.0)? != 0.0);
        self.set("l1.size", || match is_unified()? {
            true => Ok(1024.0 * self.number("gpgpu_unified_l1d_size")?),
            false => self.cache("gpgpu_cache:dl1"),
        })?;
        self.set_text("l1.carve_outs", || match is_unified()? {
            true => Ok(format!("[{}]", self.entry("gpgpu_shmem_option")?.value)),
            false => self.entry("gpgpu_cache:dl1").map(|_| "[]".into()),
        })?;
        let slices = || Ok(self.number("gpgpu_n_mem")? * self.number_or("gpgpu_n_sub_partition_per_mchannel", 1.0)?);
        self.set("l2.slices", slices)?;
        self.set("memory.l2", || Ok(self.cache("gpgpu_cache:dl2")? * slices()?))?;
        // A slice moves one sector in each of its cycles.
        self.set("l2.bandwidth", || Ok(32.0 * slices()? * self.clock(2)? / self.clock(0)?))?;
        self.set("l2.latency", || {
            Ok(self.number("gpgpu_l2_rop_latency")? + self.number_or("gpgpu_l1_latency", 1.0)? + NETWORK_LATENCY)
        })
    }

    fn dram(&self) -> Result<(), String> {
        self.copy(&[("dram.channels", "gpgpu_n_mem")])?;
        self.set("memory.bus_bits", || {
            let chips = self.number("gpgpu_n_mem")? * self.number_or("gpgpu_n_mem_per_ctrlr", 1.0)?;
            Ok(8.0 * self.number_or("gpgpu_dram_buswidth", 4.0)? * chips)
        })?;
        // Our clock is the one with two transfers in a cycle.
        self.set("memory.clock_mhz", || {
            Ok(self.clock(3)? * self.number_or("dram_data_command_freq_ratio", 2.0)? / 2.0)
        })?;
        self.set("dram.banks", || self.dram_timing("nbk"))?;
        let nanoseconds = |name| Ok(1000.0 * self.dram_timing(name)? / self.clock(3)?);
        self.set("dram.activate_ns", || Ok(nanoseconds("RP")? + nanoseconds("RCD")?))?;
        self.set("dram.row_cycle_ns", || nanoseconds("RC"))?;
        self.set("dram.latency_ns", || Ok(1000.0 * self.number("dram_latency")? / self.clock(0)? + nanoseconds("CL")?))
    }
}
