//! Why text is not a module.

/// A fault in assembly text, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {kind}")]
pub struct ParseError {
    /// The line's number, from one.
    pub line: usize,
    /// What is wrong there.
    pub kind: ParseErrorKind,
}

/// What is wrong with a line of assembly text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseErrorKind {
    /// The syntax calls for something else.
    #[error("expected {expected}, found {found:?}")]
    Expected {
        /// What could stand here.
        expected: String,
        /// The rest of the line.
        found: String,
    },
    /// A number is too large for its field.
    #[error("{0} does not fit in the instruction")]
    OutOfRange(i128),
    /// The line is well formed, but no encoding exists for it.
    #[error("no such instruction: {0}")]
    Unencodable(&'static str),
    /// A line starts with a dot, and is neither a label nor a directive.
    #[error("unknown directive {0:?}")]
    UnknownDirective(String),
    /// A jump names a label that its function lacks.
    #[error("undefined label {0:?}")]
    UndefinedLabel(String),
    /// A label, a symbol or a function has the name of an earlier one.
    #[error("{0:?} is defined twice")]
    Duplicate(String),
    /// A call names a map or a variable.
    #[error("{0:?} is not a function")]
    NotCallable(String),
    /// A function does not end in `exit` or `goto`.
    #[error("control runs off the end of {0:?}")]
    FallsOffEnd(String),
}

impl ParseErrorKind {
    pub(super) fn at(self, line: usize) -> ParseError {
        ParseError { line, kind: self }
    }
}
