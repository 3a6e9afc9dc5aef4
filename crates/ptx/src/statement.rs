//! Function bodies and variable declarations.

use crate::cursor::Cursor;
use crate::{Body, Instruction, Loc, Operand, Place, Result, Space, Statement, Variable};

pub(crate) fn space(directive: &str) -> Option<Space> {
    Some(match directive {
        "reg" => Space::Reg,
        "param" => Space::Param,
        "local" => Space::Local,
        "shared" => Space::Shared,
        "global" | "tex" => Space::Global,
        "const" => Space::Const,
        _ => return None,
    })
}

impl<'a> Cursor<'a> {
    /// Parses from after the opening brace to the matching one.
    pub fn body(&mut self) -> Result<Body<'a>> {
        let mut body = std::mem::take(&mut self.room);
        let mut open_scopes = 0usize;
        loop {
            match self.peek() {
                b'{' => {
                    self.at += 1;
                    self.descend()?;
                    open_scopes += 1;
                    body.statements.push(Statement::Open);
                }
                b'}' => {
                    self.at += 1;
                    let Some(fewer) = open_scopes.checked_sub(1) else {
                        self.room = body;
                        return Ok(self.room.take_fitted());
                    };
                    self.ascend();
                    open_scopes = fewer;
                    body.statements.push(Statement::Close);
                }
                b';' => self.at += 1,
                b'.' => self.body_directive(&mut body)?,
                b'@' if self.byte(1) == b'@' => self.skip_line(),
                _ => self.label_or_instruction(&mut body)?,
            }
        }
    }

    #[inline]
    fn label_or_instruction(&mut self, body: &mut Body<'a>) -> Result<()> {
        let line = self.line;
        let (guard_negated, guard) = if self.eat(b'@') {
            (self.eat(b'!'), Some(self.word()?))
        } else {
            (false, None)
        };
        self.peek();
        let start = self.at;
        let mut opcode = self
            .word()
            .map_err(|_| self.expected("an instruction or `}`"))?;
        if self.eat(b':') {
            body.statements.push(Statement::Label(opcode));
            return Ok(());
        }
        // Inline assembly may set blanks between qualifiers.
        while self.peek() == b'.' {
            self.word()?;
            opcode = self.since(start);
        }
        let first = body.operands.len() as u32;
        if !self.eat(b';') {
            let is_call = opcode.starts_with("call");
            loop {
                let operand = if is_call {
                    self.call_operand()
                } else {
                    self.operand()
                };
                body.operands.push(operand?);
                if !self.eat(b',') {
                    break;
                }
            }
            // A suffix such as `[a].unified` says nothing that we use.
            if self.peek() == b'.' {
                self.word()?;
            }
            self.expect(b';')?;
        }
        let operands = first..body.operands.len() as u32;
        body.statements.push(Statement::Instruction(Instruction {
            opcode,
            guard,
            guard_negated,
            line,
            operands,
        }));
        Ok(())
    }

    fn body_directive(&mut self, body: &mut Body<'a>) -> Result<()> {
        let mut directive = self.directive()?;
        let is_extern = directive == "extern";
        if is_extern {
            directive = self.directive()?;
        }
        match (directive, space(directive)) {
            ("loc", _) => body.statements.push(Statement::Loc(self.loc()?)),
            (_, Some(space)) => {
                let first = body.variables.len() as u32;
                self.declarations(space, is_extern, &mut body.variables)?;
                body.statements
                    .extend((first..body.variables.len() as u32).map(Statement::Declare));
            }
            ("branchtargets", _) => {
                let mut labels = vec![self.word()?];
                while self.eat(b',') {
                    labels.push(self.word()?);
                }
                body.statements.push(Statement::BranchTargets(labels));
            }
            ("file" | "loc_intermediate", _) => self.skip_line(),
            _ => self.skip_past(b';')?,
        }
        Ok(())
    }

    fn place(&mut self) -> Result<Place> {
        Ok(Place {
            file: self.decimal()?,
            line: self.decimal()?,
            column: self.decimal()?,
        })
    }

    fn loc(&mut self) -> Result<Loc<'a>> {
        let place = self.place()?;
        let (mut name, mut caller) = ("", None);
        while self.eat(b',') {
            match self.word()? {
                "function_name" => {
                    name = self.word()?;
                    if self.eat(b'+') {
                        self.decimal()?;
                    }
                }
                "inlined_at" => caller = Some(self.place()?),
                _ => self.skip_line(),
            }
        }
        Ok(Loc {
            place,
            inlined: caller.map(|caller| (name, caller)),
        })
    }

    /// The rest of a declaration after its state space, through the semicolon.
    pub fn declarations(
        &mut self,
        space: Space,
        is_extern: bool,
        into: &mut Vec<Variable<'a>>,
    ) -> Result<()> {
        let shape = Variable {
            is_extern,
            ..self.qualifiers(space)?
        };
        loop {
            let mut variable = self.declarator(shape.clone())?;
            if self.eat(b'=') {
                flatten(self.operand()?, &mut variable.init);
            }
            into.push(variable);
            if !self.eat(b',') {
                return self.expect(b';');
            }
        }
    }

    pub fn qualifiers(&mut self, space: Space) -> Result<Variable<'a>> {
        let mut variable = Variable {
            name: "",
            space,
            ty: "",
            align: 0,
            vector: 1,
            length: None,
            family: None,
            is_extern: false,
            is_pointer: false,
            init: Vec::new(),
        };
        while self.peek() == b'.' {
            match self.directive()? {
                // After `.ptr`, this is the alignment of what is pointed at.
                "align" if variable.is_pointer => drop(self.decimal()?),
                "align" => variable.align = self.decimal()?,
                "attribute" => self.skip_past(b')')?,
                "ptr" => variable.is_pointer = true,
                "v2" => variable.vector = 2,
                "v4" => variable.vector = 4,
                other if variable.ty.is_empty() => variable.ty = other,
                _ => {}
            }
        }
        Ok(variable)
    }

    pub fn declarator(&mut self, mut variable: Variable<'a>) -> Result<Variable<'a>> {
        variable.name = self.word()?;
        if self.eat(b'<') {
            variable.family = Some(self.decimal()?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            let extent = if self.peek() == b']' {
                0
            } else {
                self.integer()? as u64
            };
            variable.length = Some(variable.length.unwrap_or(1).saturating_mul(extent));
            self.expect(b']')?;
        }
        Ok(variable)
    }
}

fn flatten<'a>(operand: Operand<'a>, into: &mut Vec<Operand<'a>>) {
    match operand {
        Operand::Vector(items) => items.into_iter().for_each(|item| flatten(item, into)),
        other => into.push(other),
    }
}
