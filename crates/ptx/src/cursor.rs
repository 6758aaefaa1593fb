//! Reads tokens on demand. The cursor always rests on the first byte of one, past any space and comments.

use memchr::{memchr, memchr3, memmem};

use crate::error::{Fault, Result, fail};

const SPACE: u8 = 1;
const STARTS_NAME: u8 = 2;
const IN_NAME: u8 = 4;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b' ' | b'\t'..=b'\r' => SPACE,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' => STARTS_NAME | IN_NAME,
            b'%' => STARTS_NAME,
            b'0'..=b'9' => IN_NAME,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    text: &'a str,
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, offset: 0 };
        cursor.advance_to(0);
        cursor
    }

    /// The byte that far ahead, or 0 past the end.
    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> u8 {
        self.byte(self.offset + distance)
    }

    #[inline(always)]
    fn byte(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.ahead(0)
    }

    pub fn at_end(&self) -> bool {
        self.offset == self.text.len()
    }

    #[inline(always)]
    pub fn at_name(&self) -> bool {
        CLASSES[self.peek() as usize] & STARTS_NAME != 0
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    #[inline(always)]
    fn span(&self, mut offset: usize, class: u8) -> usize {
        while CLASSES[self.byte(offset) as usize] & class != 0 {
            offset += 1;
        }
        offset
    }

    #[inline(always)]
    fn advance_to(&mut self, offset: usize) {
        self.offset = self.span(offset, SPACE);
        if self.peek() == b'/' {
            self.skip_comments();
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.advance_to(self.offset + bytes);
    }

    #[inline(never)]
    fn skip_comments(&mut self) {
        while let Some(end) = self.comment_end(self.offset) {
            self.offset = self.span(end, SPACE);
        }
    }

    /// Where a comment that starts here ends. One that is never closed is no comment, and is reported as a token.
    fn comment_end(&self, start: usize) -> Option<usize> {
        match &self.text.as_bytes()[start..] {
            [b'/', b'/', rest @ ..] => Some(start + 2 + memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', rest @ ..] => Some(start + 4 + memmem::find(rest, b"*/")?),
            _ => None,
        }
    }

    pub fn skip_line(&mut self) {
        self.advance(memchr(b'\n', self.rest().as_bytes()).unwrap_or(self.rest().len()));
    }

    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == punctuation;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(format_args!("`{}`", punctuation as char))) }
    }

    #[cold]
    pub fn expected(&self, what: impl std::fmt::Display) -> Fault {
        let found = match self.rest().chars().next() {
            None => "the end of the text".into(),
            Some('/') if self.ahead(1) == b'*' => "a comment that is never closed".into(),
            Some(first) if first.is_ascii_alphanumeric() || "_$%.".contains(first) => {
                format!("`{}`", &self.text[self.offset..self.span(self.offset + 1, IN_NAME).min(self.offset + 80)])
            }
            Some(first) => format!("`{}`", first.escape_debug()),
        };
        Fault::new(self.offset, format_args!("expected {what}, found {found}"))
    }

    /// An identifier.
    #[inline(always)]
    pub fn name(&mut self) -> Result<&'a str> {
        if !self.at_name() {
            return Err(self.expected("a name"));
        }
        let (start, end) = (self.offset, self.span(self.offset + 1, IN_NAME));
        self.advance_to(end);
        Ok(&self.text[start..end])
    }

    /// A directive or a modifier, such as `.reg` or `.shared::cta`, without its dot.
    #[inline(always)]
    pub fn dotted(&mut self) -> Option<&'a str> {
        if self.peek() != b'.' {
            return None;
        }
        let start = self.offset + 1;
        let mut end = self.span(start, IN_NAME);
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.span(end + 2, IN_NAME);
        }
        self.advance_to(end);
        Some(&self.text[start..end])
    }

    /// Takes the next directive or modifier if `read` knows it.
    pub fn dotted_if<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let mut after = *self;
        let value = read(after.dotted()?)?;
        *self = after;
        Some(value)
    }

    pub fn eat_dotted(&mut self, name: &str) -> bool {
        self.dotted_if(|found| (found == name).then_some(())).is_some()
    }

    /// What lies between double quotes, with `\\` and `\"` undone.
    pub fn string(&mut self) -> Result<String> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let end = self.string_end(self.offset)?;
        let contents = self.text[self.offset + 1..end - 1].replace(r"\\", r"\").replace(r#"\""#, "\"");
        self.advance_to(end);
        Ok(contents)
    }

    fn string_end(&self, start: usize) -> Result<usize> {
        let mut offset = start + 1;
        loop {
            match self.byte(offset) {
                b'"' => return Ok(offset + 1),
                b'\n' | 0 => fail!(start, "this string is never closed"),
                b'\\' => offset += 2,
                _ => offset += 1,
            }
        }
    }

    /// Steps over `{ ... }`, and gives a cursor that covers it.
    pub fn braced(&mut self) -> Result<Self> {
        if self.peek() != b'{' {
            return Err(self.expected("`{`"));
        }
        let (bytes, start) = (self.text.as_bytes(), self.offset);
        let (mut offset, mut depth) = (start + 1, 1);
        while depth > 0 {
            let Some(distance) = memchr3(b'{', b'}', b'/', &bytes[offset..]) else {
                fail!(start, "this `{{` is never closed");
            };
            let found = offset + distance;
            while let Some(quote) = bytes.get(offset..found).and_then(|between| memchr(b'"', between)) {
                offset = self.string_end(offset + quote)?;
            }
            if offset > found {
                continue;
            }
            offset = found + 1;
            match (bytes[found], self.comment_end(found)) {
                (b'{', _) => depth += 1,
                (b'}', _) => depth -= 1,
                (_, Some(end)) => offset = end,
                _ if self.byte(offset) == b'*' => fail!(found, "this comment is never closed"),
                _ => {}
            }
        }
        self.advance_to(offset);
        Ok(Self { text: &self.text[..offset], offset: start })
    }

    /// Reads at most `limit` items of the form `255, `, of which nvcc's tables hold millions, and gives their number.
    pub fn byte_list(&mut self, bytes: &mut Vec<u8>, limit: u64) -> u64 {
        let (mut rest, mut count) = (self.rest().as_bytes(), 0);
        while count < limit {
            let (byte, after) = match *rest {
                [a @ b'0'..=b'9', b',', b' ', ref after @ ..] => (a - b'0', after),
                [a @ b'1'..=b'9', b @ b'0'..=b'9', b',', b' ', ref after @ ..] => ((a - b'0') * 10 + (b - b'0'), after),
                [a @ b'1'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', b',', b' ', ref after @ ..] => {
                    (((a - b'0') * 100).wrapping_add((b - b'0') * 10 + (c - b'0')), after)
                }
                _ => break,
            };
            bytes.push(byte);
            (rest, count) = (after, count + 1);
        }
        self.advance_to(self.text.len() - rest.len());
        count
    }

    /// Reads items separated by commas, up to and including `close`.
    pub fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }
}
