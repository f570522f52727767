//! Code that loads only if the verifier knows enough about a number.
//!
//! The generator cannot tell whether it does, so it bets, and the kernel settles each bet. Those
//! that it accepts make the optimizer keep whatever that verifier happened to know.

use super::builder::{Builder, Content, Reg};
use crate::template::Code;

const MOST_BETS: usize = 4;

/// Ends each line of a bet, before its number.
const MARK: &str = " ; bet ";

impl Builder {
    pub fn bet(&mut self) {
        let reg = self.operand();
        self.bet_on(reg);
    }

    pub fn bet_on(&mut self, x: Reg) {
        if self.held.len() > 6 {
            return;
        }
        self.as_bet(|this| {
            this.held.push(x);
            let (a, b) = (this.fresh(), this.fresh());
            if this.one_in(3) {
                let (w, dead) = (this.width().0, this.label());
                let test =
                    this.pick(&["!= 0", "!= -1", "s>= 0", "<= 65535", "s<= 255", "s>= -128"]);
                emit!(
                    this,
                    "if {w}{x} {test} goto {dead}; r{a} = *(u8 *)(r10 + 8); {dead}:"
                );
            } else {
                let shift = this.pick(&[0, 0, 0, 8, 8, 24, 24, 40]);
                emit!(this, "r{a} = r{x}; r{a} >>= {shift}; r{b} = results ll");
                emit!(this, "r{b} += r{a}; *(u8 *)(r{b} + 0) = r{x}");
            }
            for reg in [a, b] {
                this.state.regs[reg] = Content::Nothing;
            }
        });
    }

    /// Adds code that the rest does not depend on.
    pub fn as_bet(&mut self, action: impl FnOnce(&mut Self)) {
        if self.bets == MOST_BETS {
            return;
        }
        let start = self.lines.len();
        self.scoped(action);
        for line in &mut self.lines[start..] {
            *line += &format!("{MARK}{}", self.bets);
        }
        self.bets += 1;
    }
}

/// The code with only those bets with which it `loads`.
pub fn settle(code: &Code, loads: impl Fn(&Code) -> bool) -> Code {
    let with = |bets: &[(&str, &str)]| {
        let keep = |function: &str, line: &String| match line.split_once(MARK) {
            Some((text, bet)) => bets.contains(&(function, bet)).then(|| text.to_owned()),
            None => Some(line.clone()),
        };
        let functions = code.iter().map(|(name, lines)| {
            (
                *name,
                lines.iter().filter_map(|line| keep(name, line)).collect(),
            )
        });
        functions.collect::<Code>()
    };
    let mut won = Vec::new();
    for (function, lines) in code {
        let mut bets: Vec<_> = lines
            .iter()
            .filter_map(|line| Some(line.split_once(MARK)?.1))
            .collect();
        bets.dedup();
        for bet in bets {
            won.push((*function, bet));
            if !loads(&with(&won)) {
                won.pop();
            }
        }
    }
    with(&won)
}
