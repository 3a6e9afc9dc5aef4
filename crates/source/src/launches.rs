//! The block shapes that `<<<>>>` sites give a kernel. They count only when every use of the kernel is such a site.

use crate::file::{ancestors, children, declared_name, descendants};
use crate::{Definition, Expression, SourceFile};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use tree_sitter::Node;

const MAX_LOOKUP_DEPTH: u32 = 12;

/// A launch with its names resolved, except those that may be template parameters.
struct Site {
    template_args: Vec<Option<Expression>>,
    block: Option<[Expression; 3]>,
}

/// What the user's files of one translation unit say about its kernels.
#[derive(Default)]
pub struct Sources {
    pub kernels: Vec<(PathBuf, Definition)>,
    /// `None` for a kernel that is also used in some other way.
    sites: FxHashMap<String, Option<Vec<Site>>>,
}

/// The texts of macros and file-level constants. `None` marks a name with several meanings.
type Constants = FxHashMap<String, Option<String>>;

fn define(constants: &mut Constants, name: &str, text: &str) {
    let text = text
        .split("//")
        .next()
        .unwrap_or_default()
        .split("/*")
        .next()
        .unwrap_or_default()
        .trim();
    let known = constants
        .entry(name.into())
        .or_insert_with(|| Some(text.into()));
    known.take_if(|known| known != text);
}

impl Sources {
    pub fn new<'d>(
        texts: Vec<(PathBuf, Vec<u8>)>,
        defines: impl Iterator<Item = (&'d str, &'d str)>,
    ) -> Sources {
        let (mut constants, mut files) = (Constants::default(), Vec::new());
        defines.for_each(|(name, text)| define(&mut constants, name, text));
        for (path, bytes) in texts {
            let text = String::from_utf8_lossy(&bytes);
            for (name, body) in text.lines().filter_map(|line| {
                line.trim_start()
                    .strip_prefix('#')?
                    .trim_start()
                    .strip_prefix("define")?
                    .trim_start()
                    .split_once([' ', '\t'])
            }) {
                define(&mut constants, name, body);
            }
            if ["__global__", "<<<", "Launch"]
                .iter()
                .any(|mark| text.contains(mark))
            {
                files.push(SourceFile::parse(path, bytes));
            }
        }
        let kernels: Vec<_> = files
            .iter()
            .flat_map(|file| {
                file.kernels()
                    .into_iter()
                    .map(|kernel| (file.path.clone(), kernel))
            })
            .collect();
        let mut sites: FxHashMap<_, _> = kernels
            .iter()
            .map(|(_, kernel)| (kernel.name.clone(), Some(Vec::new())))
            .collect();
        for file in &files {
            for node in descendants(file.tree.root_node()).filter(|node| {
                matches!(
                    node.kind(),
                    "identifier" | "type_identifier" | "preproc_arg"
                )
            }) {
                for word in file
                    .text(node)
                    .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                {
                    let Some(known) = sites.get_mut(word) else {
                        continue;
                    };
                    let whole = ancestors(node)
                        .take_while(|outer| {
                            matches!(outer.kind(), "template_function" | "qualified_identifier")
                        })
                        .last()
                        .unwrap_or(node);
                    match whole
                        .parent()
                        .map(|user| (user.kind(), file.site(user, whole, &constants)))
                    {
                        Some(("function_declarator", _)) => {}
                        Some((_, Some(site))) => known
                            .iter_mut()
                            .zip([site])
                            .for_each(|(sites, site)| sites.push(site)),
                        _ => *known = None,
                    }
                }
            }
        }
        Sources { kernels, sites }
    }

    pub fn kernel_at(&self, path: &Path, line: u32) -> Option<&Definition> {
        self.kernels
            .iter()
            .find(|(file, kernel)| file == path && kernel.lines.contains(&line))
            .map(|(_, kernel)| kernel)
    }

    /// The shapes of one instance, given its template arguments where they are numbers. Empty if any is unknown.
    pub fn blocks(&self, kernel: &Definition, instance: &[Option<i64>]) -> Vec<[u32; 3]> {
        let mut blocks = Vec::new();
        for site in self.sites.get(&kernel.name).into_iter().flatten().flatten() {
            let given = || {
                site.template_args
                    .iter()
                    .zip(instance)
                    .filter_map(|(written, value)| written.as_ref().zip(*value))
            };
            let bound = |name: &str| {
                given()
                    .find(
                        |(written, _)| matches!(written, Expression::Name(other) if other == name),
                    )
                    .map(|(_, value)| value)
            };
            if given().any(|(written, value)| {
                written.evaluate(&bound).is_some_and(|other| other != value)
            }) {
                continue;
            }
            let extents = site.block.as_ref().map(|block| {
                block
                    .each_ref()
                    .map(|extent| u32::try_from(extent.evaluate(&bound)?).ok())
            });
            let Some([Some(x), Some(y), Some(z)]) = extents else {
                return Vec::new();
            };
            blocks.push([x, y, z]);
        }
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }
}

impl SourceFile {
    fn site(&self, call: Node, callee: Node, constants: &Constants) -> Option<Site> {
        let configuration = children(call)
            .into_iter()
            .find(|part| part.kind() == "kernel_call_syntax")?;
        let resolved =
            |node: Node| self.resolve(Expression::parse(&self.text(node))?, node, constants, 0);
        let template = descendants(callee).find(|part| part.kind() == "template_argument_list");
        let block = children(configuration)
            .get(1)
            .and_then(|&node| resolved(node))
            .map(axes);
        Some(Site {
            template_args: template
                .map(children)
                .unwrap_or_default()
                .into_iter()
                .map(resolved)
                .collect(),
            block,
        })
    }

    /// Replaces names by their definitions, as seen from a place in the file.
    fn resolve(
        &self,
        expression: Expression,
        at: Node,
        constants: &Constants,
        depth: u32,
    ) -> Option<Expression> {
        let inner = |part: Expression| self.resolve(part, at, constants, depth);
        Some(match expression {
            _ if depth > MAX_LOOKUP_DEPTH => return None,
            Expression::Name(name) => {
                let (base, member) = name
                    .split_once('.')
                    .map_or((&*name, None), |(base, member)| (base, "xyz".find(member)));
                let (text, place) = match (constants.get(base), self.declaration(base, at)) {
                    (Some(text), _) => (text.clone()?, at),
                    (None, Some(found)) => found?,
                    (None, None) => return Some(Expression::Name(name)),
                };
                let value = self.resolve(Expression::parse(&text)?, place, constants, depth + 1)?;
                member.map_or(value.clone(), |axis| axes(value)[axis].clone())
            }
            Expression::Binary(operator, sides) => Expression::Binary(
                operator,
                Box::new([inner(sides[0].clone())?, inner(sides[1].clone())?]),
            ),
            Expression::Choice(parts) => Expression::Choice(Box::new([
                inner(parts[0].clone())?,
                inner(parts[1].clone())?,
                inner(parts[2].clone())?,
            ])),
            Expression::Call(name, args) => {
                Expression::Call(name, args.into_iter().map(inner).collect::<Option<_>>()?)
            }
            number => number,
        })
    }

    /// The initialiser of the nearest variable of a name. The inner `None` is for one whose value may change.
    fn declaration<'t>(&self, name: &str, at: Node<'t>) -> Option<Option<(String, Node<'t>)>> {
        for scope in ancestors(at) {
            let parameters = scope
                .child_by_field_name("declarator")
                .filter(|_| matches!(scope.kind(), "function_definition" | "lambda_expression"));
            if parameters
                .into_iter()
                .flat_map(descendants)
                .any(|part| part.kind() == "identifier" && self.text(part) == name)
            {
                return Some(None);
            }
            for declaration in children(scope)
                .into_iter()
                .rev()
                .filter(|part| part.kind() == "declaration" && part.end_byte() <= at.start_byte())
            {
                let mut cursor = declaration.walk();
                let Some(declarator) = declaration
                    .children_by_field_name("declarator", &mut cursor)
                    .find(|part| self.text(declared_name(*part)) == name)
                else {
                    continue;
                };
                let value = declarator
                    .child_by_field_name("value")
                    .or(declarator.child_by_field_name("parameters"));
                let is_constant = children(declaration)
                    .iter()
                    .any(|part| matches!(&*self.text(*part), "const" | "constexpr"));
                let is_fixed = is_constant
                    || (scope.kind() == "compound_statement"
                        && !self.may_change(name, scope, declarator));
                let text = |value: Node| {
                    if matches!(value.kind(), "argument_list" | "parameter_list") {
                        format!(
                            "{{{}}}",
                            &self.text(value)[1..]
                                .trim_end()
                                .strip_suffix(')')
                                .unwrap_or_default()
                        )
                    } else {
                        self.text(value)
                    }
                };
                return Some(
                    value
                        .filter(|_| is_fixed)
                        .map(|value| (text(value), declaration)),
                );
            }
        }
        None
    }

    /// Whether a variable is used in any way but being read in arithmetic, an initialiser or a launch.
    fn may_change(&self, name: &str, scope: Node, declarator: Node) -> bool {
        let uses = descendants(scope).filter(|part| {
            part.kind() == "identifier"
                && part.start_byte() >= declarator.end_byte()
                && self.text(*part) == name
        });
        uses.map(|part| {
            (
                part.parent()
                    .is_some_and(|parent| parent.kind() == "field_expression"),
                part,
            )
        })
        .any(|(is_member, part)| {
            let user = ancestors(part).nth(usize::from(is_member));
            let initialises = || {
                user.and_then(|list| list.parent())
                    .is_some_and(|outer| outer.kind() == "init_declarator")
            };
            match user.map_or("", |user| user.kind()) {
                "binary_expression"
                | "kernel_call_syntax"
                | "conditional_expression"
                | "cast_expression"
                | "initializer_list" => false,
                "argument_list" => !initialises(),
                _ => true,
            }
        })
    }
}

/// The three extents of something that converts to `dim3`.
fn axes(value: Expression) -> [Expression; 3] {
    match value {
        Expression::Call(name, mut args) if name.is_empty() || name == "dim3" => match args.len() {
            1 => axes(args.remove(0)),
            _ => {
                std::array::from_fn(|axis| args.get(axis).cloned().unwrap_or(Expression::Number(1)))
            }
        },
        x => [x, Expression::Number(1), Expression::Number(1)],
    }
}
