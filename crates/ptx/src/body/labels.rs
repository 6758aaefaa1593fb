//! Labels. One is visible throughout the braces that hold it, so branches are patched when the function ends.

use ir::{Block, Function};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::error::{Result, fail};

#[derive(Clone, Copy)]
enum State<'a> {
    /// Only used so far, first at this offset.
    Wanted(&'a str, usize),
    At(Block),
    /// The same as a label of an enclosing scope.
    Outer(usize),
}

#[derive(Default)]
pub(crate) struct Labels<'a> {
    states: Vec<State<'a>>,
    scopes: Vec<FxHashMap<&'a str, usize>>,
    /// A block, and the label that its first edge leads to.
    edges: Vec<(Block, usize)>,
    tables: Vec<Vec<usize>>,
}

impl<'a> Labels<'a> {
    pub fn enter(&mut self) {
        self.scopes.push(FxHashMap::default());
    }

    pub fn leave(&mut self) {
        let inner = self.scopes.pop().unwrap_or_default();
        let Some(outer) = self.scopes.last_mut() else { return };
        for (name, label) in inner {
            if matches!(self.states[label], State::Wanted(..)) {
                let same = *outer.entry(name).or_insert(label);
                if same != label {
                    self.states[label] = State::Outer(same);
                }
            }
        }
    }

    fn find(&mut self, name: &'a str, at: usize) -> usize {
        let scope = self.scopes.last_mut().expect("statements lie within braces");
        *scope.entry(name).or_insert_with(|| {
            self.states.push(State::Wanted(name, at));
            self.states.len() - 1
        })
    }

    pub fn define(&mut self, name: &'a str, at: usize, block: Block) -> Result<()> {
        let label = self.find(name, at);
        if let State::At(_) = std::mem::replace(&mut self.states[label], State::At(block)) {
            fail!(at, "the label `{name}` is defined twice");
        }
        Ok(())
    }

    /// Reads a label, to which the block's first edge will lead.
    pub fn read_target(&mut self, cursor: &mut Cursor<'a>, block: Block) -> Result<()> {
        let (at, name) = (cursor.offset, cursor.name()?);
        let label = self.find(name, at);
        self.edges.push((block, label));
        Ok(())
    }

    /// Reads the list of a `.branchtargets`, and gives its number.
    pub fn read_table(&mut self, cursor: &mut Cursor<'a>) -> Result<usize> {
        let mut table = Vec::new();
        if !cursor.at_name() {
            return Err(cursor.expected("a label"));
        }
        cursor.list(b';', |cursor| {
            let (at, name) = (cursor.offset, cursor.name()?);
            table.push(self.find(name, at));
            Ok(())
        })?;
        self.tables.push(table);
        Ok(self.tables.len() - 1)
    }

    pub fn table_length(&self, table: usize) -> usize {
        self.tables[table].len()
    }

    /// Makes the block's first edge lead to an entry of a table.
    pub fn use_entry(&mut self, table: usize, entry: usize, block: Block) {
        self.edges.push((block, self.tables[table][entry]));
    }

    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    pub fn resolve(self, function: &mut Function) -> Result<()> {
        for (block, mut label) in self.edges {
            function.blocks[block].terminator.edges_mut()[0].target = loop {
                match self.states[label] {
                    State::At(target) => break target,
                    State::Outer(outer) => label = outer,
                    State::Wanted(name, at) => fail!(at, "the label `{name}` is not defined"),
                }
            };
        }
        Ok(())
    }
}
