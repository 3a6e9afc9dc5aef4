//! Random kernels with divergent barriers, written with macros, calls, methods, lambdas, objects, aliases and comments.
//!
//! Their threads share nothing, so each can be run alone. The `//~` comments are those of `annotated`.

use fastrand::Rng;

pub const PRELUDE: &str = "\
#define OWN out[t]
#define NEXT (++v)
#define OUTSIDE t < 5 || t > 50
#define HALF 16 + 16
#define INNER (i + 1)
#define MIX(a, b) ((a) * 5 + (b))
#define SEVERAL v += 3; out[t] ^= v
struct Point { float x, y; };
struct Sum { unsigned total; __device__ void add(unsigned more) { total = total * 3 + more; } };
struct Stamp { unsigned seen; __device__ Stamp(unsigned* to) : seen(*to) { *to += 9; } };
struct Publish { unsigned *to, &value; __device__ ~Publish() { *to = *to * 7 + value; } };
typedef unsigned char printable;
__device__ unsigned take(unsigned* from) { return (*from += 11) % 17; }
__device__ void twist(unsigned& value) { value = value * 5 + 1; }
";
pub const PARAMETERS: &str = "unsigned* out, const unsigned char* in, const float* real, int n";

/// A template's fields are parted by `|`: the code, then its marks. `@` stands for any variable in scope, `$` for one that may be changed, and `#` for the new name.
const TESTS: [&str; 15] = [
    "t < n|SplitsBlock",
    "t % 3 == 1|SplitsBlock",
    "t / 32 == 0|SplitsBlock",
    "n > 20|",
    "@ % 4 < 2|SplitsBlock",
    "@ > 9 && t != 7|SplitsBlock",
    "!(@ & 2)|SplitsBlock",
    "out[t] % 2|SplitsBlock Effect",
    "OUTSIDE|SplitsBlock",
    "t >= HALF|SplitsBlock",
    "NEXT % 3 == 0|SplitsBlock",
    "take(out + t) > 8|SplitsBlock Effect Call",
    "p.x < p.y|SplitsBlock FloatTest",
    "real[t]|SplitsBlock Effect FloatTest",
    "sum.total % 2|SplitsBlock",
];
const ACTIONS: [&str; 10] = [
    "v = 3 * v + @;|",
    "$ += @ + 1;|",
    "out[t] = out[t] * 3 + @;|Effect",
    "OWN += MIX(v, @);|Effect",
    "twist($);|Call",
    "sum.add(@);|Call",
    "add(@);|Call",
    "alias += @;|",
    "v += INNER;|",
    "SEVERAL;|Effect",
];
/// With the expression that reads the variable, which starts with `$` if it may be changed.
const DECLARATIONS: [&str; 20] = [
    "unsigned # = t + 1;||$#",
    "unsigned # = @ % 11;||$#",
    "const unsigned # = total + sum.total;||#",
    "unsigned # = alias, #b = 100 / (t % 4 + 1);||#b",
    "unsigned # = out[t] % 13;|Effect|$#",
    "unsigned # = OWN;|Effect|$#",
    "const unsigned # = NEXT;||#",
    "unsigned # = take(out + t);|Effect Call|$#",
    "auto # = in[t];|Effect|(# + sizeof #)",
    "printable # = in[t] + @;|Effect|#",
    "const auto # = real[t];|Effect FloatTest|(# > 0.25f)",
    "unsigned& # = v;||$#",
    "unsigned& # = out[t];||$#",
    "unsigned #[2] = {v, 4};||$#[t % 2]",
    "unsigned #own = v, *# = &#own;||$(*#)",
    "Sum # = {v};||#.total",
    "Stamp #(out + t);|Effect Call Constructor|#.seen",
    "Publish #{out + t, v};||v",
    "unsigned i = @ + 2;||i",
    "auto # = [&] { return v + 2; };||#()",
];
/// What goes before the loop, its first line and its last.
const LOOPS: [&str; 8] = [
    "|for (int # = t; # < n; # += blockDim.x) {|}",
    "|for (int # = t - n; # < 70; # += 64) {|}",
    "|for (int # = 0; # < t % 3; ++#) {|}",
    "|for (int # = 0; # < n % 4; #++) {|}",
    "|for (unsigned # = in[t] % 4; # < 3; ++#, v += 2) {|}",
    "|for (int # = 0; # < 2 && NEXT % 5; ++#) {|}",
    "int # = t % 4;|while (#-- > 0) {|}",
    "int # = 0;|do {|} while (++# < t % 3);",
];

/// Declarations that a kernel starts with if it has a use for them.
const PREAMBLE: [(&str, &str); 3] = [
    ("alias", "unsigned& alias = total;"),
    (
        " add(",
        "auto add = [&](unsigned more) { total = total * 3 + more; };",
    ),
    ("p.x", "const Point p = {real[t], real[t + 1]}; //~ Effect"),
];

struct Generator {
    rng: Rng,
    code: String,
    helper: String,
    calls_helper: bool,
    /// The expressions that read what is in scope.
    readable: Vec<String>,
    declared: usize,
    has_comments: bool,
}

/// A kernel of this name, with a function of its own ahead of it.
pub fn kernel(name: &str, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut this = Generator {
        has_comments: rng.u8(..3) == 0,
        rng,
        code: String::new(),
        helper: format!("{name}_step"),
        calls_helper: false,
        readable: ["t", "$v", "i", "total"].map(String::from).into(),
        declared: 0,
    };
    this.block(1, false);
    let helper = format!(
        "__device__ unsigned {name}_step(unsigned* to, unsigned by) {{
  *to = *to * 3 + by; //~ Effect
  if (by % 5 == 0) return 1; //~ SplitsBlock
  __syncthreads(); //~ Barrier
  return *to % 7; //~ Effect
}}\n"
    );
    let used = PREAMBLE
        .iter()
        .filter(|(usage, _)| this.code.contains(usage));
    let preamble: String = used.map(|(_, line)| format!("  {line}\n")).collect();
    format!(
        "{}extern \"C\" __global__ void {name}({PARAMETERS}) {{
  int t = threadIdx.x;
  unsigned v = t, i = 3, total = 0;
  Sum sum = {{0}};
{preamble}  {{
{}  out[t] = out[t] * 3 + v + i + total + sum.total; //~ Effect
}}\n",
        if this.calls_helper { &helper } else { "" },
        this.code
    )
}

impl Generator {
    fn pick<const N: usize>(&mut self, templates: &[&str], name: &str) -> [String; N] {
        let mut fields = self
            .rng
            .choice(templates)
            .unwrap()
            .split('|')
            .map(|field| field.replace('#', name));
        std::array::from_fn(|_| fields.next().unwrap_or_default())
    }

    fn filled(&mut self, template: &str) -> String {
        let any = self
            .rng
            .choice(&self.readable)
            .unwrap()
            .trim_start_matches('$')
            .to_string();
        let mutable: Vec<&str> = self
            .readable
            .iter()
            .filter_map(|name| name.strip_prefix('$'))
            .collect();
        template
            .replace('$', self.rng.choice(mutable).unwrap())
            .replace('@', &any)
    }

    /// The marks go on the line where the statement starts, as the compiler's do.
    fn line(&mut self, depth: usize, template: &str, marks: &str) {
        let text = self.filled(template);
        let calls_closure = text.contains("()") && !text.contains("__syncthreads");
        let marks = format!("{marks} {}", if calls_closure { "Call" } else { "" });
        let mut commented = String::new();
        for word in text.split_inclusive([' ', '(']) {
            commented += word;
            match self.rng.u8(..if self.has_comments { 40 } else { 1 }) {
                1 => commented += "/* const; { */",
                2 => commented += " // if (x) {\n      ",
                3 => commented += " /* two\n lines */ ",
                _ => {}
            }
        }
        let (first, rest) = commented.split_once('\n').unwrap_or((&commented, ""));
        self.code += &format!("{}{first} //~ {marks}\n", "  ".repeat(depth + 1));
        self.code
            .extend(rest.lines().map(|line| format!("{line} //~ {marks}\n")));
    }

    /// The statements of a block, and its last line.
    fn block(&mut self, depth: usize, in_loop: bool) {
        self.block_ending(depth, in_loop, "}", "");
    }

    fn block_ending(&mut self, depth: usize, in_loop: bool, last_line: &str, marks: &str) {
        let (scope, start) = (self.readable.len(), self.code.len());
        for _ in 0..self.rng.u32(2..6) {
            self.statement(depth, in_loop, scope);
        }
        self.readable.truncate(scope);
        let destroys = self.code[start..].contains("Publish");
        self.line(
            depth - 1,
            last_line,
            &format!(
                "{marks} {}",
                if destroys {
                    "Destructor Effect Call"
                } else {
                    ""
                }
            ),
        );
    }

    fn statement(&mut self, depth: usize, in_loop: bool, scope: usize) {
        self.declared += 1;
        let name = format!("x{}", self.declared);
        match self.rng.u32(..if depth > 2 { 22 } else { 32 }) {
            0..6 => {
                let [action, marks] = self.pick(&ACTIONS, "");
                self.line(depth, &action, &marks);
            }
            6..12 => self.declaration(depth, &name, scope),
            12..18 => self.line(depth, "__syncthreads();", "Barrier guard"),
            18 => self.helper_call(depth),
            19..22 => self.exit(depth, in_loop),
            22..28 => self.branch(depth, in_loop),
            _ => self.repeat(depth, &name),
        }
    }

    fn declaration(&mut self, depth: usize, name: &str, scope: usize) {
        let [text, marks, reading] = self.pick(&DECLARATIONS, name);
        if reading == "i" {
            // It hides the outer `i`, once in a scope, and not in its own initial value.
            if self.readable[scope..].contains(&reading) {
                return;
            }
            self.line(depth, &text.replace('@', "v"), &marks);
        } else {
            self.line(depth, &text, &marks);
        }
        self.readable.push(reading);
    }

    fn helper_call(&mut self, depth: usize) {
        self.calls_helper = true;
        let [call] = self.pick(
            &[
                "#(out + t, @);",
                "v += #(out + t, take(out + t));",
                "#(&OWN, in[t]);",
            ],
            &self.helper.clone(),
        );
        self.line(depth, &call, &format!("Call Barrier={} guard", self.helper));
    }

    fn exit(&mut self, depth: usize, in_loop: bool) {
        let exits = &["return", "break", "continue"][..if in_loop { 3 } else { 1 }];
        let exit = self.rng.choice(exits).unwrap();
        let [test, marks] = self.pick(&TESTS, "");
        match self.rng.bool() {
            true => self.line(depth, &format!("if ({test}) {exit};"), &marks),
            false => self.line(
                depth,
                &format!("if ({test}) {{ out[t] += 5; {exit}; }}"),
                &format!("{marks} Effect"),
            ),
        }
    }

    fn branch(&mut self, depth: usize, in_loop: bool) {
        let [test, marks] = self.pick(&TESTS, "");
        self.line(depth, &format!("if ({test}) {{"), &marks);
        if self.rng.u8(..3) == 0 {
            self.block_ending(depth + 1, in_loop, "} else {", "");
        }
        self.block(depth + 1, in_loop);
    }

    fn repeat(&mut self, depth: usize, counter: &str) {
        let [before, head, tail] = self.pick(&LOOPS, counter);
        let is_uniform = head.contains("n % 4");
        let marks = format!(
            "{} {}",
            if is_uniform { "" } else { "SplitsBlock" },
            if head.contains("in[") { "Effect" } else { "" }
        );
        if !before.is_empty() {
            self.line(depth, &before, "");
        }
        self.line(depth, &head, &marks);
        self.readable.push(counter.into());
        self.block_ending(
            depth + 1,
            true,
            &tail,
            if tail == "}" { "" } else { &marks },
        );
        self.readable.pop();
    }
}
