//! Prints functions and modules.

use std::fmt::{self, Display, Formatter};

use super::Statement;
use super::print_op::write_op;
use super::spelling::{IMPLICIT_PROGRAM, LINKAGES, PARAMETERS, SYMBOL_KINDS, spell};
use crate::{BlockId, Endian, Function, Linkage, Module, Symbol, SymbolKind};

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

impl Module {
    /// One statement, with this module's names for symbols and functions.
    pub fn display_statement(&self, statement: Statement<impl Display>) -> impl Display {
        fmt::from_fn(move |f| match &statement {
            Statement::Label(label) => write!(f, "{label}:"),
            Statement::Insn(insn) => write_op(f, insn.op, self),
            Statement::If(compare, to) => write!(f, "if {compare} goto {to}"),
            Statement::MayGoto(to) => write!(f, "may_goto {to}"),
            Statement::Goto(to) => write!(f, "goto {to}"),
            Statement::Exit => f.write_str("exit"),
        })
    }

    /// A function's code without its header, with this module's names.
    pub fn display_function(&self, function: &Function) -> impl Display {
        fmt::from_fn(move |f| {
            if let Some(verbatim) = &function.verbatim {
                writeln!(f, "    ; not decoded: {}", verbatim.reason)?;
            }
            for (_, statement) in function.statements() {
                let text = self.display_statement(statement);
                match statement {
                    Statement::Label(_) => writeln!(f, "{text}")?,
                    Statement::Insn(insn) if insn.core.is_some() => {
                        writeln!(f, "    {text} @core")?;
                    }
                    _ => writeln!(f, "    {text}")?,
                }
            }
            Ok(())
        })
    }
}

/// The code without a header. For names, use [`Module::display_function`].
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Module::default().display_function(self).fmt(f)
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.endian == Endian::Big {
            writeln!(f, ".big_endian")?;
        }
        if self.has_arena {
            writeln!(f, ".arena")?;
        }
        for symbol in &self.symbols {
            write_declaration(f, symbol)?;
        }
        let is_implicit = matches!(&self.functions[..],
            [only] if only.linkage == Linkage::Program && only.name == IMPLICIT_PROGRAM);
        for function in &self.functions {
            if !is_implicit {
                write_header(f, function)?;
            }
            self.display_function(function).fmt(f)?;
        }
        Ok(())
    }
}

fn write_declaration(f: &mut Formatter<'_>, symbol: &Symbol) -> fmt::Result {
    let Symbol {
        name,
        kind,
        alignment,
    } = symbol;
    match *kind {
        SymbolKind::ExternFunction { arguments: None } => writeln!(f, ".kfunc {name}"),
        SymbolKind::ExternFunction {
            arguments: Some(count),
        } => writeln!(f, ".kfunc {name} {count}"),
        kind if *alignment == kind.usual_alignment() => {
            writeln!(f, "{} {name}", spell(SYMBOL_KINDS, kind))
        }
        kind => writeln!(f, "{} {name} align {alignment}", spell(SYMBOL_KINDS, kind)),
    }
}

fn write_header(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    write!(f, "{} {}", spell(LINKAGES, function.linkage), function.name)?;
    for &parameter in function.parameters.iter().flatten() {
        write!(f, " {}", spell(PARAMETERS, parameter))?;
    }
    writeln!(f)
}
