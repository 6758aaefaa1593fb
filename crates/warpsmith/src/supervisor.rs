//! Runs a program as a child while standing in for it: signals go through, and its status comes back.

use std::ffi::{CStr, c_int, c_void};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr};

use report::Journal;

const FORWARDED: [c_int; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// The running child, or 0.
static CHILD: AtomicI32 = AtomicI32::new(0);

static INTERRUPTED: OnceLock<Journal> = OnceLock::new();

/// Lets Ctrl-C end the long launches of a run. A program that handles the signal could not get out of them itself.
pub fn pass_interrupts_to(journal: Journal) -> &'static Journal {
    INTERRUPTED.get_or_init(|| journal)
}

/// How a program ended.
pub struct Ended {
    pub pid: u32,
    status: ExitStatus,
}

/// A temporary folder that only this user can enter.
pub fn private_folder() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("warpsmith-run-").permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Runs the command to its end. An error means that it could not be started.
pub fn run(command: &mut Command) -> io::Result<Ended> {
    // Signals wait until the child's id is known. The child gets the mask and the dispositions that we were given.
    // SAFETY: the structures are plain data, and the closure makes only async-signal-safe calls.
    let mut child = unsafe {
        let (mut forwarded, mut given): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
        for signal in FORWARDED {
            libc::sigaddset(&mut forwarded, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &forwarded, &mut given);
        // If SIGCHLD is ignored, the child's status is thrown away.
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let child = command
            .pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::signal(libc::SIGCHLD, on_child);
                libc::sigprocmask(libc::SIG_SETMASK, &given, ptr::null_mut());
                Ok(())
            })
            .spawn()?;
        CHILD.store(child.id() as i32, Ordering::Relaxed);
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = forward as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for signal in FORWARDED {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        libc::sigprocmask(libc::SIG_SETMASK, &given, ptr::null_mut());
        child
    };
    let status = child.wait()?;
    CHILD.store(0, Ordering::Relaxed);
    Ok(Ended { pid: child.id(), status })
}

extern "C" fn forward(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    if let (libc::SIGINT, Some(journal)) = (signal, INTERRUPTED.get()) {
        journal.interrupt();
    }
    let child = CHILD.load(Ordering::Relaxed);
    // A key pressed at the terminal signals the whole process group, so the child already has it.
    let from_keyboard = info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
    if child != 0 && !from_keyboard {
        // SAFETY: `kill` is async-signal-safe.
        unsafe { libc::kill(child, signal) };
    }
}

impl Ended {
    pub fn is_success(&self) -> bool {
        self.status.success()
    }

    /// The description of the signal that killed the program, if one did.
    pub fn signal_name(&self) -> Option<String> {
        // SAFETY: glibc gives a string for every number, valid until the next call.
        self.status.signal().map(|signal| unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().into())
    }

    /// The program's status as a shell reports it, or 1 if that is success although the run `failed`.
    pub fn exit_code(&self, failed: bool) -> ExitCode {
        if self.status.signal() == Some(libc::SIGINT) {
            // A shell stops a script only if the interrupt killed its child.
            // SAFETY: these calls have no preconditions.
            unsafe {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::raise(libc::SIGINT);
            }
        }
        match self.status.code().or(self.status.signal().map(|signal| 128 + signal)) {
            Some(0) | None => ExitCode::from(u8::from(failed)),
            Some(code) => ExitCode::from(code as u8),
        }
    }
}
