//! Module-level directives and function headers.

use crate::cursor::Cursor;
use crate::statement::space;
use crate::{Function, Module, Result, Variable};

impl<'a> Cursor<'a> {
    pub fn module(mut self) -> Result<Module<'a>> {
        if self.word().ok() != Some(".version") {
            return Err(self.error("this is not PTX: it does not begin with `.version`".into()));
        }
        self.word()?;
        let mut module = Module::default();
        let mut linkage = "";
        while !self.at_end() {
            match self.peek() {
                b';' => self.at += 1,
                b'@' | b'#' => self.skip_line(),
                _ => match self.directive()? {
                    word @ ("visible" | "extern" | "weak" | "common") => linkage = word,
                    word => self.item(word, std::mem::take(&mut linkage), &mut module)?,
                },
            }
        }
        if module.target.is_empty() || !linkage.is_empty() {
            return Err(self.expected(if linkage.is_empty() {
                "`.target`"
            } else {
                "a declaration"
            }));
        }
        Ok(module)
    }

    fn item(&mut self, directive: &'a str, linkage: &str, module: &mut Module<'a>) -> Result<()> {
        match (directive, space(directive)) {
            (_, Some(space)) => {
                self.declarations(space, linkage == "extern", &mut module.variables)?
            }
            ("entry" | "func", _) => {
                let function = self.function(directive == "entry")?;
                module.functions.push(Function {
                    is_visible: linkage == "visible",
                    ..function
                });
            }
            ("target", _) => {
                module.target = self.word()?;
                while self.eat(b',') {
                    self.word()?;
                }
            }
            ("address_size", _) => {
                if self.decimal()? != 64 {
                    return Err(self.error("only 64-bit addresses are supported".into()));
                }
            }
            ("file", _) => {
                let index = self.decimal()?;
                let mut path = self.string()?;
                // clang may give the directory and the name apart.
                if self.peek() == b'"' {
                    path = std::path::Path::new(&path)
                        .join(self.string()?)
                        .to_string_lossy()
                        .into_owned();
                }
                while self.eat(b',') {
                    self.word()?;
                }
                module.files.push((index, path));
            }
            ("section", _) => self.section(module)?,
            ("alias", _) => {
                let alias = self.word()?;
                self.expect(b',')?;
                module.aliases.push((alias, self.word()?));
            }
            ("pragma", _) => self.skip_past(b';')?,
            ("nv_intermediate_source_section", _) => self.skip_past(b'}')?,
            _ => return Err(self.error(format!("unknown directive `.{directive:.40}`"))),
        }
        Ok(())
    }

    fn section(&mut self, module: &mut Module<'a>) -> Result<()> {
        let name = self.word()?;
        self.expect(b'{')?;
        if name != ".debug_str" {
            return self.skip_past(b'}');
        }
        while !self.eat(b'}') {
            let word = self.word()?;
            if self.eat(b':') {
                module.strings.push((word, String::new()));
                continue;
            }
            loop {
                let byte = self.decimal()? as u8;
                if let Some((_, text)) = module.strings.last_mut().filter(|_| byte != 0) {
                    text.push(byte as char);
                }
                if !self.eat(b',') {
                    break;
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool) -> Result<Function<'a>> {
        let mut function = Function {
            is_kernel,
            line: self.line,
            ..Function::default()
        };
        if self.peek() == b'.' {
            self.skip_past(b')')?;
            self.eat(b')');
        }
        function.returns = self.parameters()?;
        function.name = self.word()?;
        function.params = self.parameters()?;
        while self.peek() == b'.' {
            match self.directive()? {
                "maxntid" => function.max_threads = Some(self.extents()?),
                "reqntid" => function.required_threads = Some(self.extents()?),
                "reqnctapercluster" => function.required_cluster = Some(self.extents()?),
                "maxnreg" => function.max_registers = Some(self.decimal()?),
                "minnctapersm" => function.min_blocks = Some(self.decimal()?),
                "pragma" => self.skip_past(b';')?,
                _ if self.peek() == b'"' => drop(self.string()?),
                _ if self.peek().is_ascii_digit() => drop(self.extents()?),
                _ => {}
            }
        }
        if !self.eat(b';') {
            self.expect(b'{')?;
            function.body = Some(self.body()?);
        }
        Ok(function)
    }

    fn extents(&mut self) -> Result<[u32; 3]> {
        let mut extents = [self.decimal()?, 1, 1];
        for extent in &mut extents[1..] {
            if self.eat(b',') {
                *extent = self.decimal()?;
            }
        }
        Ok(extents)
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        let mut params = Vec::new();
        if !self.eat(b'(') {
            return Ok(params);
        }
        while !self.eat(b')') {
            let space =
                space(self.directive()?).ok_or_else(|| self.expected("`.param` or `.reg`"))?;
            let shape = self.qualifiers(space)?;
            params.push(self.declarator(shape)?);
            self.eat(b',');
        }
        Ok(params)
    }
}
