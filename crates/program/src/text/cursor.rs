//! Reads the tokens of one line.

use super::ParseErrorKind;
use super::spelling::Table;
use crate::{Reg, Width};

pub(super) type Parsed<T> = Result<T, ParseErrorKind>;

/// The unread part of a line, with no space at either end. Methods that return an `Option` or a
/// `bool` consume nothing unless they match.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line.trim())
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn expected(self, what: impl Into<String>) -> ParseErrorKind {
        ParseErrorKind::Expected {
            expected: what.into(),
            found: self.0.to_owned(),
        }
    }

    pub fn finish(self) -> Parsed<()> {
        match self.is_empty() {
            true => Ok(()),
            false => Err(self.expected("the end of the line")),
        }
    }

    /// Runs `read`, and keeps its progress only if it matches.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let rest = self.0.strip_prefix(token);
        rest.inspect(|rest| *self = Self::new(rest)).is_some()
    }

    /// Takes `word` off the end of the line.
    pub fn eat_last(&mut self, word: &str) -> bool {
        let rest = self.0.strip_suffix(word);
        rest.filter(|rest| rest.ends_with(char::is_whitespace))
            .inspect(|rest| *self = Self::new(rest))
            .is_some()
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(format!("`{token}`"))),
        }
    }

    pub fn one_of<T: Copy>(&mut self, table: Table<T>) -> Option<T> {
        let entry = table.iter().find(|(_, token)| self.eat(token));
        entry.map(|(value, _)| *value)
    }

    /// A name, a keyword or the digits of a number.
    pub fn word(&mut self) -> Option<&'a str> {
        let ends_word = |c: char| !(c.is_alphanumeric() || "_.$".contains(c));
        let (word, rest) = self
            .0
            .split_at(self.0.find(ends_word).unwrap_or(self.0.len()));
        *self = Self::new(rest);
        (!word.is_empty()).then_some(word)
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.attempt(|ahead| ahead.word().filter(|word| *word == keyword))
            .is_some()
    }

    pub fn label(&mut self) -> Parsed<&'a str> {
        self.word().ok_or_else(|| self.expected("a label"))
    }

    /// The name of a symbol or a function, which unlike a label's cannot pass for a number.
    pub fn name(&mut self) -> Parsed<&'a str> {
        self.attempt(|ahead| {
            ahead
                .word()
                .filter(|word| !word.starts_with(char::is_numeric))
        })
        .ok_or_else(|| self.expected("a name"))
    }

    pub fn try_number(&mut self) -> Option<i128> {
        self.attempt(|ahead| {
            let sign = if ahead.eat("-") { -1 } else { 1 };
            let digits = ahead.word()?;
            let magnitude = match digits.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16),
                None => digits.parse(),
            };
            Some(sign * i128::from(magnitude.ok()?))
        })
    }

    pub fn number<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        fit(self.try_number().ok_or_else(|| self.expected("a number"))?)
    }

    /// `+ 4`, `- 4` or nothing.
    pub fn displacement(&mut self) -> Parsed<i128> {
        if self.eat("+") || self.0.starts_with('-') {
            self.number()
        } else {
            Ok(0)
        }
    }

    pub fn try_register(&mut self) -> Option<(Width, Reg)> {
        self.attempt(|ahead| {
            let (prefix, number) = ahead.word()?.split_at_checked(1)?;
            let width = match prefix {
                "r" => Width::W64,
                "w" => Width::W32,
                _ => return None,
            };
            Some((width, Reg::new(number.parse().ok()?)?))
        })
    }

    /// A register where `r1` and `w1` mean the same.
    pub fn any_register(&mut self) -> Parsed<Reg> {
        let found = self.try_register().map(|(_, reg)| reg);
        found.ok_or_else(|| self.expected("a register"))
    }

    pub fn register(&mut self, width: Width) -> Parsed<Reg> {
        self.attempt(|ahead| ahead.try_register().filter(|(found, _)| *found == width))
            .map(|(_, reg)| reg)
            .ok_or_else(|| self.expected(format!("a {}-bit register", width.bits())))
    }
}

/// Narrows a number to the type of its field.
pub(super) fn fit<T: TryFrom<i128>>(value: i128) -> Parsed<T> {
    T::try_from(value).map_err(|_| ParseErrorKind::OutOfRange(value))
}
