//! Helper threads, which start when first needed and sleep when there is nothing to help with.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

type Work<'a> = dyn Fn() + Sync + 'a;

struct Posting {
    id: u64,
    work: &'static Work<'static>,
    /// How many more helpers may join, and how many are in it.
    wanted: usize,
    working: usize,
    panic: Option<Box<dyn Any + Send>>,
}

#[derive(Default)]
struct Board {
    postings: Vec<Posting>,
    posted: u64,
    helpers: usize,
    closed: bool,
}

impl Board {
    fn position(&self, id: u64) -> usize {
        self.postings.iter().position(|posting| posting.id == id).expect("a posting stays until its helpers have left")
    }
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    posted: Condvar,
    finished: Condvar,
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn help(&self) {
        let mut board = self.board();
        while !board.closed {
            let Some(posting) = board.postings.iter_mut().find(|posting| posting.wanted > 0) else {
                board = self.posted.wait(board).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            (posting.wanted, posting.working) = (posting.wanted - 1, posting.working + 1);
            let (id, work) = (posting.id, posting.work);
            drop(board);
            let outcome = panic::catch_unwind(AssertUnwindSafe(work));
            board = self.board();
            let index = board.position(id);
            let posting = &mut board.postings[index];
            posting.working -= 1;
            posting.panic = posting.panic.take().or(outcome.err());
            self.finished.notify_all();
        }
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    shared: Arc<Shared>,
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.board().closed = true;
        self.shared.posted.notify_all();
    }
}

/// Lets the caller of [`Pool::with_help`] ask for its helpers. Dropping it waits for them.
pub(crate) struct Recruiter<'a> {
    pool: &'a Pool,
    work: &'a Work<'a>,
    posting: Option<u64>,
}

impl Pool {
    /// Runs `lead`, which may recruit helpers to run `work`. Returns once all of them have left it.
    pub fn with_help(&self, work: &Work<'_>, lead: impl FnOnce(&mut Recruiter<'_>)) {
        lead(&mut Recruiter { pool: self, work, posting: None });
    }
}

impl Recruiter<'_> {
    pub fn has_recruited(&self) -> bool {
        self.posting.is_some()
    }

    /// Asks for up to `helpers`, once. If the host refuses to start a thread, the work gets fewer.
    pub fn recruit(&mut self, helpers: usize) {
        if self.has_recruited() {
            return;
        }
        let shared = &self.pool.shared;
        // SAFETY: the recruiter cannot leave `with_help`, and its drop withdraws the work and waits for those in it.
        let work = unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(self.work) };
        let mut board = shared.board();
        board.posted += 1;
        let id = *self.posting.insert(board.posted);
        board.postings.push(Posting { id, work, wanted: helpers, working: 0, panic: None });
        while board.helpers < helpers {
            let shared = shared.clone();
            if thread::Builder::new().name("warpsmith".into()).spawn(move || shared.help()).is_err() {
                break;
            }
            board.helpers += 1;
        }
        drop(board);
        (0..helpers).for_each(|_| shared.posted.notify_one());
    }
}

impl Drop for Recruiter<'_> {
    fn drop(&mut self) {
        let Some(id) = self.posting else { return };
        let shared = &self.pool.shared;
        let mut board = shared.board();
        let index = board.position(id);
        board.postings[index].wanted = 0;
        let busy = |board: &mut Board| board.postings[board.position(id)].working > 0;
        let mut board = shared.finished.wait_while(board, busy).unwrap_or_else(PoisonError::into_inner);
        let index = board.position(id);
        let posting = board.postings.remove(index);
        drop(board);
        if let Some(payload) = posting.panic.filter(|_| !thread::panicking()) {
            panic::resume_unwind(payload);
        }
    }
}
