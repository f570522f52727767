//! Puts formulas to z3.

use std::collections::{BTreeMap, HashMap};
use std::{fmt, io};

use easy_smt::{Context, ContextBuilder, SExpr};

use crate::Term;
use crate::term::{Head, Node};

/// Only ends a run that would never finish; no proof comes near it.
const TIMEOUT_MILLISECONDS: u32 = 600_000;

const PRODUCTS_AND_QUOTIENTS: [&str; 5] = ["bvmul", "bvudiv", "bvurem", "bvsdiv", "bvsrem"];

/// Why the solver gave neither yes nor no.
#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    /// It could not be started, or refused a command.
    #[error("cannot run z3: {0}")]
    Io(#[from] io::Error),
    /// It gave up.
    #[error("z3 answered {0}")]
    Undecided(String),
}

/// A value for each variable of a formula.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model(BTreeMap<String, u64>);

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, value)| write!(f, "{name}={value:#x} "))
    }
}

/// A running z3.
pub struct Solver {
    context: Context,
    hides_products: bool,
}

impl Solver {
    /// Starts the `z3` on `PATH`.
    ///
    /// # Errors
    /// If there is none.
    pub fn new() -> Result<Self, SolverError> {
        let mut context = ContextBuilder::new().with_z3_defaults().build()?;
        context.set_option(":timeout", context.numeral(TIMEOUT_MILLISECONDS))?;
        Ok(Self {
            context,
            hides_products: false,
        })
    }

    /// Makes multiplication and division functions of which nothing is known, since z3 cannot reason
    /// about them in 64 bits. What cannot be satisfied then cannot be at all, but a model may be wrong.
    #[must_use]
    pub fn hiding_products(self) -> Self {
        Self {
            hides_products: true,
            ..self
        }
    }

    /// Values that make `formula` true, or `None` if it is proved that there are none.
    ///
    /// # Errors
    /// If the solver fails or gives up.
    pub fn satisfy(&mut self, formula: Term) -> Result<Option<Model>, SolverError> {
        let mut script = Script {
            context: &self.context,
            hides_products: self.hides_products,
            unknowns: BTreeMap::new(),
            levels: Vec::new(),
            names: HashMap::new(),
        };
        let assertion = script.write(formula);
        let unknowns = script.unknowns;

        let context = &mut self.context;
        context.push()?;
        let mut variables = Vec::new();
        for (name, (operands, result)) in unknowns {
            if operands.is_empty() {
                variables.push(name.clone());
            }
            context.declare_fun(name, operands, result)?;
        }
        context.assert(assertion)?;
        // After a `push`, a plain `check-sat` would skip the preprocessing that does most of the work.
        let check = ["check-sat-using", "qfufbv"].map(|word| context.atom(word));
        context.raw_send(context.list(check.to_vec()))?;
        let answer = context.raw_recv()?;
        let model = match context.get_atom(answer) {
            Some("unsat") => None,
            Some("sat") => Some(read_model(context, variables)?),
            _ => return Err(SolverError::Undecided(context.display(answer).to_string())),
        };
        context.pop()?;
        Ok(model)
    }
}

fn read_model(context: &mut Context, variables: Vec<String>) -> io::Result<Model> {
    let values = context.get_value(variables.iter().map(|name| context.atom(name)).collect())?;
    let entries = (variables.into_iter().zip(values))
        .filter_map(|(name, (_, value))| Some((name, context.get_u64(value)?)));
    Ok(Model(entries.collect()))
}

/// Writes a term with each of its parts named once, so that sharing survives.
struct Script<'a> {
    context: &'a Context,
    hides_products: bool,
    /// The sorts of the operands and of the result of each.
    unknowns: BTreeMap<String, (Vec<SExpr>, SExpr)>,
    /// Names with their meanings. Each level uses only those before it.
    levels: Vec<Vec<(String, SExpr)>>,
    /// What stands for each part, and the first level that may use it.
    names: HashMap<Term, (SExpr, usize)>,
}

impl Script<'_> {
    fn write(&mut self, term: Term) -> SExpr {
        let (body, _) = self.name(term);
        (self.levels.drain(..).rev()).fold(body, |body, level| self.context.let_many(level, body))
    }

    fn name(&mut self, term: Term) -> (SExpr, usize) {
        if let Some(&known) = self.names.get(&term) {
            return known;
        }
        let node = term.node();
        let head = self.head(&node);
        let (operands, levels): (Vec<_>, Vec<_>) =
            node.operands.iter().map(|&term| self.name(term)).unzip();
        let mut named = (head, 0);
        if let Some(level) = levels.into_iter().max() {
            let name = format!("?{}", self.names.len());
            named = (self.context.atom(&name), level + 1);
            self.levels.resize(self.levels.len().max(level + 1), vec![]);
            let meaning = self.context.list([vec![head], operands].concat());
            self.levels[level].push((name, meaning));
        }
        self.names.insert(term, named);
        named
    }

    fn head(&mut self, node: &Node) -> SExpr {
        let context = self.context;
        let indexed = |name: &str, indices: &[u32]| {
            let indices = indices.iter().map(|&index| context.numeral(index));
            let words = [context.atom("_"), context.atom(name)];
            context.list(words.into_iter().chain(indices).collect())
        };
        match node.head {
            Head::Constant(value) => indexed(&format!("bv{value}"), &[node.bits]),
            Head::Unknown(ref name) => self.declare(name.clone(), node),
            Head::Operator(name)
                if self.hides_products && PRODUCTS_AND_QUOTIENTS.contains(&name) =>
            {
                self.declare(format!("hidden_{name}_{}", node.bits), node)
            }
            Head::Operator(name) => context.atom(name),
            Head::Extract(low) => indexed("extract", &[low + node.bits - 1, low]),
            Head::Extend(how) => indexed(how, &[node.bits - node.operands[0].bits()]),
        }
    }

    fn declare(&mut self, name: String, node: &Node) -> SExpr {
        let sort = |bits| self.context.bit_vec_sort(self.context.numeral(bits));
        let operands = node.operands.iter().map(|term| sort(term.bits())).collect();
        let atom = self.context.atom(&name);
        self.unknowns.insert(name, (operands, sort(node.bits)));
        atom
    }
}
