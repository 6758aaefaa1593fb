//! Replaces values by others, lazily, so that no pass needs lists of uses.

use crate::{EntityRef, Function, Value};

#[derive(Default)]
pub(crate) struct Substitution {
    /// A value that is not replaced maps to itself, or lies past the end.
    replacements: Vec<Value>,
}

impl Substitution {
    /// `new` may be replaced in its turn, but must not lead back to `old`.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        if old.index() >= self.replacements.len() {
            self.replacements.extend((self.replacements.len()..old.index() + 256).map(Value::new));
        }
        self.replacements[old.index()] = new;
    }

    #[inline]
    fn step(&self, value: Value) -> Value {
        self.replacements.get(value.index()).copied().unwrap_or(value)
    }

    #[inline]
    pub fn resolve(&mut self, mut value: Value) -> Value {
        loop {
            let next = self.step(value);
            let after = self.step(next);
            if next == after {
                return next;
            }
            // Halving the path keeps long chains cheap.
            self.replacements[value.index()] = after;
            value = after;
        }
    }

    /// Rewrites every use in the function, and tells whether anything was replaced.
    pub fn apply(&mut self, function: &mut Function) -> bool {
        let any = !self.replacements.is_empty();
        if any {
            function.map_uses(|value| self.resolve(value));
        }
        any
    }
}
