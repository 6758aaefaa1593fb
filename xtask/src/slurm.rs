//! A Slurm cluster of one node, which listens on loopback and lives as long as its value.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::process;

pub const PACKAGES: [(&str, &str); 4] = [
    ("munge", "/usr/sbin/munged"),
    ("slurmctld", "/usr/sbin/slurmctld"),
    ("slurmd", "/usr/sbin/slurmd"),
    ("slurm-client", "/usr/bin/sbatch"),
];

pub struct Cluster {
    folder: tempfile::TempDir,
    daemons: Vec<Child>,
}

impl Cluster {
    /// The node runs this many jobs at once. Starting it takes root.
    pub fn start(cpus: u32) -> Result<Cluster> {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
        let home = folder.path().display().to_string();
        let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let [controller, node] = listeners.map(|listener| listener.local_addr().map(|address| address.port()));
        let (controller, node) = (controller?, node?);
        let mut cluster = Cluster { folder, daemons: Vec::new() };
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={controller}\nSlurmdPort={node}
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nAuthInfo=socket={home}/munge.socket
             StateSaveLocation={home}/state\nSlurmdSpoolDir={home}/spool
             SlurmctldPidFile={home}/slurmctld.pid\nSlurmdPidFile={home}/slurmd.pid
             ProctrackType=proctrack/linuxproc\nMpiDefault=none\nMailProg=/bin/true\nSlurmdParameters=config_overrides
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nSchedulerParameters=batch_sched_delay=0,sched_interval=1
             NodeName=localhost NodeAddr=127.0.0.1 CPUs={cpus}\nPartitionName=all Nodes=localhost Default=YES\n"
        );
        fs::write(cluster.configuration(), configuration)?;
        let key = format!("{home}/munge.key");
        process::output(Command::new("/usr/sbin/mungekey").args(["--create", "--keyfile", &key]))?;
        let files = ["socket", "pid-file", "seed-file"].map(|name| format!("--{name}={home}/munge.{name}"));
        cluster.spawn("munged", &["--foreground", "--key-file", &key, &files[0], &files[1], &files[2]])?;
        cluster.wait_until(|cluster| cluster.folder.path().join("munge.socket").exists())?;
        cluster.spawn("slurmctld", &["-D"])?;
        cluster.spawn("slurmd", &["-D"])?;
        cluster.wait_until(|cluster| cluster.ask("sinfo", "--format=%t").is_ok_and(|state| state.trim() == "idle"))?;
        Ok(cluster)
    }

    /// What `SLURM_CONF` must name.
    pub fn configuration(&self) -> PathBuf {
        self.folder.path().join("slurm.conf")
    }

    /// What `sinfo` or `squeue` prints.
    pub fn ask(&self, tool: &str, option: &str) -> Result<String> {
        process::output(Command::new(tool).args(["--noheader", option]).env("SLURM_CONF", self.configuration()))
    }

    /// Slurm listens on the address of the host's name, so each daemon gets a namespace in which that is localhost.
    fn spawn(&mut self, name: &str, arguments: &[&str]) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        let mut daemon = Command::new(format!("/usr/sbin/{name}"));
        daemon.args(arguments).env("SLURM_CONF", self.configuration()).stdout(log.try_clone()?).stderr(log);
        // SAFETY: the closure only makes system calls.
        unsafe {
            daemon.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                let name = b"localhost";
                let is_named =
                    libc::unshare(libc::CLONE_NEWUTS) == 0 && libc::sethostname(name.as_ptr().cast(), name.len()) == 0;
                if is_named { Ok(()) } else { Err(std::io::Error::last_os_error()) }
            })
        };
        self.daemons.push(daemon.spawn().with_context(|| format!("cannot start {name}, which takes root"))?);
        Ok(())
    }

    /// A failure's message holds the daemons' log.
    pub fn wait_until(&self, is_so: impl Fn(&Cluster) -> bool) -> Result<()> {
        let started = Instant::now();
        while !is_so(self) {
            if started.elapsed() > Duration::from_secs(90) {
                bail!("Slurm took too long\n{}", fs::read_to_string(self.folder.path().join("log"))?);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A job's steps outlive the daemons.
        if self.daemons.len() == 3 {
            let _ =
                process::output(Command::new("scancel").arg("--partition=all").env("SLURM_CONF", self.configuration()));
            let _ =
                self.wait_until(|cluster| cluster.ask("squeue", "--format=%i").map_or(true, |jobs| jobs.is_empty()));
        }
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}
