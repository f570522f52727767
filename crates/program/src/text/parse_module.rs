//! Parses directives and labels, and cuts functions into blocks.

use std::collections::HashMap;
use std::mem::take;
use std::str::FromStr;

use super::cursor::{Cursor, Parsed};
use super::spelling::{ALIGNMENTS, IMPLICIT_PROGRAM, LINKAGES, PARAMETERS, SYMBOL_KINDS, meaning};
use super::{ParseError, ParseErrorKind, Statement, parse_op};
use crate::{
    Address, Block, BlockId, Callee, CoreId, Endian, Function, FunctionId, Linkage, Module, Op,
    Symbol, SymbolId, SymbolKind, Terminator,
};

impl FromStr for Module {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // Code may name what is declared further down, so all directives are read first.
        let mut parser = Parser::default();
        for (line, number) in text.lines().zip(1..) {
            let code = line.split_once(';').map_or(line, |(code, _)| code);
            parser
                .outline(Cursor::new(code), number)
                .map_err(|kind| kind.at(number))?;
        }
        parser.finish()
    }
}

#[derive(Clone, Copy)]
enum Named {
    Symbol(SymbolId),
    Function(FunctionId),
}

/// The symbols and functions that instructions can name.
#[derive(Default)]
pub(super) struct Names<'a> {
    by_name: HashMap<&'a str, Named>,
    symbols: Vec<Symbol>,
}

impl<'a> Names<'a> {
    fn define(&mut self, name: &'a str, named: Named) -> Parsed<Named> {
        match self.by_name.insert(name, named) {
            Some(_) => Err(ParseErrorKind::Duplicate(name.to_owned())),
            None => Ok(named),
        }
    }

    fn declare(&mut self, name: &'a str, kind: SymbolKind, alignment: u8) -> Parsed<Named> {
        let id = SymbolId(self.symbols.len() as u32);
        self.symbols.push(Symbol {
            name: name.to_owned(),
            kind,
            alignment,
        });
        self.define(name, Named::Symbol(id))
    }

    fn find_or_declare(&mut self, name: &'a str, kind: SymbolKind) -> Parsed<Named> {
        match self.by_name.get(name) {
            Some(&named) => Ok(named),
            None => self.declare(name, kind, kind.usual_alignment()),
        }
    }

    pub fn address(&mut self, name: &'a str, addend: u64) -> Parsed<Address> {
        match self.find_or_declare(name, SymbolKind::Other)? {
            Named::Symbol(id) => Ok(Address::Symbol(id, addend)),
            Named::Function(id) if addend == 0 => Ok(Address::Function(id)),
            Named::Function(_) => Err(ParseErrorKind::Unencodable(
                "a function's address takes no offset",
            )),
        }
    }

    pub fn callee(&mut self, name: &'a str) -> Parsed<Callee> {
        match self.find_or_declare(name, SymbolKind::ExternFunction { arguments: None })? {
            Named::Function(id) => Ok(Callee::Function(id)),
            Named::Symbol(id) => match self.symbols[id.0 as usize].kind {
                SymbolKind::ExternFunction { .. } | SymbolKind::Other => Ok(Callee::Extern(id)),
                _ => Err(ParseErrorKind::NotCallable(name.to_owned())),
            },
        }
    }
}

enum Unparsed<'a> {
    Label(&'a str),
    Code(Cursor<'a>),
}

/// A function whose header is read. Each line of its body comes with its number.
struct Outline<'a> {
    function: Function,
    header_line: usize,
    body: Vec<(usize, Unparsed<'a>)>,
}

#[derive(Default)]
struct Parser<'a> {
    module: Module,
    names: Names<'a>,
    outlines: Vec<Outline<'a>>,
    core_records: u32,
}

impl<'a> Parser<'a> {
    fn outline(&mut self, mut text: Cursor<'a>, line: usize) -> Parsed<()> {
        while let Some(label) = text.attempt(|ahead| ahead.word().filter(|_| ahead.eat(":"))) {
            self.add_to_body(Unparsed::Label(label), line)?;
        }
        if let Some(word) = text.attempt(|ahead| ahead.word().filter(|w| w.starts_with('.'))) {
            self.directive(word, &mut text, line)?;
            text.finish()
        } else if text.is_empty() {
            Ok(())
        } else {
            self.add_to_body(Unparsed::Code(text), line)
        }
    }

    fn add_to_body(&mut self, item: Unparsed<'a>, line: usize) -> Parsed<()> {
        if self.outlines.is_empty() {
            self.start_function(IMPLICIT_PROGRAM, Linkage::Program, line)?;
        }
        let current = self.outlines.len() - 1;
        self.outlines[current].body.push((line, item));
        Ok(())
    }

    fn directive(&mut self, word: &str, text: &mut Cursor<'a>, line: usize) -> Parsed<()> {
        if let Some(kind) = meaning(SYMBOL_KINDS, word) {
            let name = text.name()?;
            let alignment = match text.keyword("align") {
                true => (text.one_of(ALIGNMENTS)).ok_or_else(|| text.expected("1, 2, 4 or 8"))?,
                false => kind.usual_alignment(),
            };
            self.names.declare(name, kind, alignment)?;
        } else if let Some(linkage) = meaning(LINKAGES, word) {
            let function = self.start_function(text.name()?, linkage, line)?;
            if linkage == Linkage::Global {
                let listed = std::iter::from_fn(|| text.one_of(PARAMETERS));
                let listed: Vec<_> = listed.take(5).collect();
                function.parameters = (!listed.is_empty()).then_some(listed);
            }
        } else if word == ".kfunc" {
            let name = text.name()?;
            let arguments = (!text.is_empty()).then(|| text.number()).transpose()?;
            let kind = SymbolKind::ExternFunction { arguments };
            self.names.declare(name, kind, kind.usual_alignment())?;
        } else if word == ".big_endian" {
            self.module.endian = Endian::Big;
        } else if word == ".arena" {
            self.module.has_arena = true;
        } else {
            return Err(ParseErrorKind::UnknownDirective(word.to_owned()));
        }
        Ok(())
    }

    fn start_function(
        &mut self,
        name: &'a str,
        linkage: Linkage,
        header_line: usize,
    ) -> Parsed<&mut Function> {
        let id = FunctionId(self.outlines.len() as u32);
        self.names.define(name, Named::Function(id))?;
        let section = match linkage {
            Linkage::Program => name,
            Linkage::Static | Linkage::Global => ".text",
        };
        self.outlines.push(Outline {
            function: Function {
                name: name.to_owned(),
                section: section.to_owned(),
                linkage,
                parameters: None,
                has_unseen_callers: false,
                blocks: Vec::new(),
                verbatim: None,
            },
            header_line,
            body: Vec::new(),
        });
        Ok(&mut self.outlines[id.index()].function)
    }

    fn finish(mut self) -> Result<Module, ParseError> {
        for mut outline in take(&mut self.outlines) {
            let mut body = Vec::new();
            for (line, item) in outline.body {
                body.push((line, self.statement(item).map_err(|kind| kind.at(line))?));
            }
            let last_line = body.last().map_or(outline.header_line, |(line, _)| *line);
            outline.function.blocks = blocks(&essential_statements(&body)?).ok_or_else(|| {
                ParseErrorKind::FallsOffEnd(outline.function.name.clone()).at(last_line)
            })?;
            self.module.functions.push(outline.function);
        }
        self.module.symbols = self.names.symbols;
        Ok(self.module)
    }

    fn statement(&mut self, item: Unparsed<'a>) -> Parsed<Statement<&'a str>> {
        let mut text = match item {
            Unparsed::Label(label) => return Ok(Statement::Label(label)),
            Unparsed::Code(text) => text,
        };
        let is_core = text.eat_last("@core");
        let mut statement = parse_op::statement(&mut text, &mut self.names)?;
        text.finish()?;
        if let Statement::Insn(insn) = &mut statement {
            insn.core = is_core.then_some(CoreId(self.core_records));
            self.core_records += u32::from(is_core);
            self.module.has_arena |= matches!(insn.op, Op::AddressSpaceCast { .. });
        } else if is_core {
            return Err(ParseErrorKind::Unencodable("a jump has no CO-RE record"));
        }
        Ok(statement)
    }
}

/// Checks the labels, and drops what the printer would not show: unused labels, and gotos to the
/// next line. Were they to start blocks, a second round trip would renumber the labels.
fn essential_statements<'a>(
    body: &[(usize, Statement<&'a str>)],
) -> Result<Vec<Statement<&'a str>>, ParseError> {
    let mut uses = HashMap::new();
    for &(line, statement) in body {
        if let Statement::Label(label) = statement
            && uses.insert(label, 0_usize).is_some()
        {
            return Err(ParseErrorKind::Duplicate(label.to_owned()).at(line));
        }
    }
    for (line, statement) in body {
        if let Some(&label) = statement.target() {
            let undefined = || ParseErrorKind::UndefinedLabel(label.to_owned()).at(*line);
            *uses.get_mut(label).ok_or_else(undefined)? += 1;
        }
    }
    // Backwards, because dropping a goto can leave the one before it with nothing to skip.
    let mut kept = Vec::new();
    for &(_, statement) in body.iter().rev() {
        match statement {
            Statement::Label(label) if uses[label] == 0 => {}
            Statement::Goto(label) if kept.last() == Some(&Statement::Label(label)) => {
                uses.entry(label).and_modify(|count| *count -= 1);
                kept.pop_if(|_| uses[label] == 0);
            }
            _ => kept.push(statement),
        }
    }
    kept.reverse();
    Ok(kept)
}

/// The blocks, unless control runs off the end.
fn blocks(body: &[Statement<&str>]) -> Option<Vec<Block>> {
    if !matches!(body.last()?, Statement::Exit | Statement::Goto(_)) {
        return None;
    }
    // A label ends the block before it, unless a jump has just done so.
    let ends_block = |index: usize| match body[index] {
        Statement::Insn(_) => false,
        Statement::Label(_) => matches!(
            body[..index].last(),
            Some(Statement::Insn(_) | Statement::Label(_))
        ),
        _ => true,
    };
    let mut labels = HashMap::new();
    let mut current = BlockId::ENTRY;
    for (index, statement) in body.iter().enumerate() {
        current.0 += u32::from(ends_block(index));
        if let Statement::Label(label) = *statement {
            labels.insert(label, current);
        }
    }
    let (mut blocks, mut insns) = (Vec::new(), Vec::new());
    for (index, statement) in body.iter().enumerate() {
        let otherwise = BlockId(blocks.len() as u32).next();
        let terminator = match statement.map_label(|label| labels[label]) {
            Statement::Insn(insn) => {
                insns.push(insn);
                continue;
            }
            Statement::Label(_) if !ends_block(index) => continue,
            Statement::Label(to) | Statement::Goto(to) => Terminator::Jump(to),
            Statement::If(compare, taken) => Terminator::Branch {
                compare,
                taken,
                otherwise,
            },
            Statement::MayGoto(taken) => Terminator::MayGoto { taken, otherwise },
            Statement::Exit => Terminator::Exit,
        };
        blocks.push(Block::new(take(&mut insns), terminator));
    }
    Some(blocks)
}
