//! Source whose comments stand for what the compiler would say of each line.
//!
//! A comment `//~ WORDS` is cut off before the rewrite. A word is a [`Mark`], `Barrier` or `Barrier=CALLEE`. One of them also
//! asks for the rewrite: `guard`, `mask`, `pad`, `unroll` or `unroll=FACTOR`, or on two lines (or twice on one) `race`,
//! `warp-race` or `fence`.

use syncwise_source::{Code, LineFacts, Macros, Mark, RaceHints, SourceFile};

const MARKS: [Mark; 9] = [
    Mark::Effect,
    Mark::Call,
    Mark::Constructor,
    Mark::Destructor,
    Mark::FloatTest,
    Mark::Atomic,
    Mark::Fence,
    Mark::SplitsBlock,
    Mark::SplitsWarp,
];

#[derive(Default)]
pub struct Annotated {
    pub text: String,
    facts: LineFacts,
    request: String,
    lines: Vec<u32>,
}

impl Annotated {
    pub fn read(source: &str) -> Annotated {
        let mut annotated = Annotated::default();
        for (line, number) in source.lines().zip(1..) {
            let (code, words) = line.split_once("//~").unwrap_or((line, ""));
            annotated.text += code.trim_end();
            annotated.text += "\n";
            words
                .split_whitespace()
                .for_each(|word| annotated.note(word, number));
        }
        annotated
    }

    fn note(&mut self, word: &str, line: u32) {
        if let Some(&mark) = MARKS.iter().find(|mark| format!("{mark:?}") == word) {
            self.facts.marks.insert((mark, line));
        } else if let Some(callee) = word.strip_prefix("Barrier") {
            let callee = callee.strip_prefix('=').map(String::from);
            self.facts.functions.extend(callee.clone());
            self.facts.barriers.entry(line).or_default().extend(callee);
            self.facts.marks.insert((Mark::Effect, line));
        } else {
            self.request = word.into();
            self.lines.push(line);
        }
    }

    /// What each proposal does, and the file after it.
    pub fn proposals(&self, bytes: &[u8]) -> Result<Vec<(String, Vec<u8>)>, String> {
        let (file, mut macros) = (
            SourceFile::parse("k.cu".into(), bytes.into()),
            Macros::default(),
        );
        macros.read(bytes);
        let code = Code::new(&file, &self.facts, &macros)?;
        let (line, lines) = (
            self.lines[0],
            [self.lines[0], self.lines[self.lines.len() - 1]],
        );
        let (request, factor) = self.request.split_once('=').unwrap_or((&self.request, ""));
        let proposals = match request {
            "guard" => code.guard_repairs(line),
            "mask" => code.mask_repairs(line),
            "pad" => code.padding_repairs(line),
            "unroll" => Ok(vec![code.unrolled(line, factor.parse().ok())?]),
            "fence" => code.fence_repairs(lines),
            "race" | "warp-race" => code.race_repairs(RaceHints {
                lines,
                within_warp: request != "race",
                awaits_copy: false,
            }),
            unknown => panic!("`{unknown}` is no request"),
        };
        let applied = proposals?
            .into_iter()
            .map(|proposal| (proposal.action.clone(), file.apply(&proposal, &macros)));
        Ok(applied.collect())
    }
}
