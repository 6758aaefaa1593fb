//! Makes a failing program small.

use super::*;

impl Program {
    /// A program that still `fails`, from which no one statement, result or limit can be taken.
    pub fn shrunk(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let mut progress = true;
        while std::mem::take(&mut progress) {
            // Long runs of statements go first, which saves most of the attempts.
            for run in [16, 4, 1] {
                let mut site = 0;
                loop {
                    let mut candidate = self.clone();
                    if !candidate.simplify(&mut site.clone(), run) {
                        break;
                    }
                    if fails(&candidate) {
                        (self, progress) = (candidate, true);
                    } else {
                        site += 1;
                    }
                }
            }
        }
        self
    }

    /// Makes the change that is number `site` of those possible; false if there are fewer.
    fn simplify(&mut self, site: &mut usize, run: usize) -> bool {
        if self.routines.iter_mut().any(|routine| simplify(&mut routine.body, site, run)) {
            return true;
        }
        if self.register_limit.is_some() && reached(site) {
            self.register_limit = None;
            return true;
        }
        remove_run(&mut self.routines[0].results, site, run)
    }
}

fn reached(site: &mut usize) -> bool {
    let here = *site == 0;
    *site = site.wrapping_sub(1);
    here
}

fn remove_run<T>(items: &mut Vec<T>, site: &mut usize, run: usize) -> bool {
    let start = (0..items.len() / run).find(|_| reached(site));
    start.map(|start| items.drain(start * run..(start + 1) * run)).is_some()
}

fn simplify(body: &mut Vec<Statement>, site: &mut usize, run: usize) -> bool {
    if remove_run(body, site, run) {
        return true;
    }
    for at in 0..body.len() {
        match &mut body[at] {
            Statement::Compute { guard: guard @ Some(_), .. } | Statement::Access { guard: guard @ Some(_), .. }
                if run == 1 && reached(site) =>
            {
                *guard = None;
                return true;
            }
            statement => {
                if statement.bodies_mut().iter_mut().any(|body| simplify(body, site, run)) {
                    return true;
                }
                if run == 1 && !statement.bodies_mut().is_empty() && !leaves_a_loop(statement) && reached(site) {
                    let contents = statement.bodies_mut().concat();
                    body.splice(at..=at, contents);
                    return true;
                }
            }
        }
    }
    false
}

/// Such a statement could lose its target if a loop were replaced by its contents.
fn leaves_a_loop(statement: &mut Statement) -> bool {
    matches!(statement, Statement::Leave { target: Target::Break(_) | Target::Continue(_), .. })
        || statement.bodies_mut().iter_mut().flatten().any(leaves_a_loop)
}
