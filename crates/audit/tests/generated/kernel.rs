//! Random kernels in PTX.
//!
//! Each kernel uses a random few of the [`Feature`]s, so that rare constructs meet each other often (Groce et al. 2012,
//! "Swarm testing"). Every access stays inside its object, and every loop but a spin ends.

use fastrand::Rng;

pub const WORDS: u32 = 3;
pub const LONGS: u32 = 2;
pub const POINTERS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    Longs,
    Narrow,
    BitTricks,
    Division,
    ExtremeConstants,
    Loads,
    Writes,
    PointerGames,
    Atomics,
    Loops,
    Exits,
    Gotos,
    Calls,
    Collectives,
    DerivedMasks,
    Spins,
    NamedBarriers,
    Clusters,
    Aligned,
    Registers,
}

/// Each feature, and in how many kernels of 100 it appears.
const FEATURES: [(Feature, u32); 20] = [
    (Feature::Longs, 30),
    (Feature::Narrow, 15),
    (Feature::BitTricks, 30),
    (Feature::Division, 50),
    (Feature::ExtremeConstants, 25),
    (Feature::Loads, 55),
    (Feature::Writes, 35),
    (Feature::PointerGames, 35),
    (Feature::Atomics, 15),
    (Feature::Loops, 55),
    (Feature::Exits, 25),
    (Feature::Gotos, 8),
    (Feature::Calls, 8),
    (Feature::Collectives, 35),
    (Feature::DerivedMasks, 15),
    (Feature::Spins, 12),
    (Feature::NamedBarriers, 6),
    (Feature::Clusters, 6),
    (Feature::Aligned, 5),
    (Feature::Registers, 1),
];

pub const PARAMETERS: &str = ".param .u64 a, .param .u64 b, .param .u64 out, .param .u32 n, .param .u32 m, \
    .param .u64 offset, .param .align 8 .b8 fields[16]";

pub struct Generator {
    pub rng: Rng,
    features: Vec<Feature>,
    code: String,
    names: u32,
    /// The labels that `continue` and `break` go to.
    pub loops: Vec<[String; 2]>,
    /// A mask that an enclosing statement derived.
    pub mask: Option<String>,
    pub is_in_kernel: bool,
    pub has_counted_loop: bool,
    /// Out of 100, how often a fresh value differs between threads.
    pub divergence: u32,
}

pub struct Generated {
    pub text: String,
    /// Blocks would disturb each other's global memory, which a proof assumes that they do not.
    pub needs_one_block: bool,
    /// A counter may wrap, and so keep its loop going past any step limit.
    pub has_counted_loop: bool,
    pub uses_clusters: bool,
    pub uses_warpgroups: bool,
}

pub fn generate(seed: u64) -> Generated {
    let mut rng = Rng::with_seed(seed);
    let chosen = FEATURES.iter().filter(|(_, share)| rng.u32(..100) < *share);
    let features = chosen.map(|&(feature, _)| feature).collect();
    let divergence = [10, 30, 50][rng.usize(..3)];
    let mut this = Generator {
        rng,
        features,
        code: String::new(),
        names: 0,
        loops: Vec::new(),
        mask: None,
        is_in_kernel: false,
        has_counted_loop: false,
        divergence,
    };
    let mut text = ".version 8.3\n.target sm_90a\n.address_size 64
.shared .align 128 .b8 even[128];\n.shared .align 16 .b8 odd[64];\n.shared .align 8 .b8 posted[8];
.global .align 128 .b8 cells[128];\n.global .u64 cursor = generic(cells);\n.global .u32 tickets;\n"
        .to_string();
    if this.has(Feature::Calls) {
        text += &format!(".func helper({PARAMETERS}) {{\n{}}}\n", this.function(2));
    }
    this.is_in_kernel = true;
    let limits = if this.has(Feature::Registers) {
        " .maxnreg 128"
    } else {
        ""
    };
    text += &format!(
        ".visible .entry k({PARAMETERS}){limits} {{\n{}}}\n",
        this.function(4)
    );
    Generated {
        text,
        needs_one_block: [
            Feature::Writes,
            Feature::Atomics,
            Feature::Spins,
            Feature::Aligned,
        ]
        .iter()
        .any(|&feature| this.has(feature)),
        has_counted_loop: this.has_counted_loop,
        uses_clusters: this.has(Feature::Clusters),
        uses_warpgroups: this.has(Feature::Registers),
    }
}

impl Generator {
    fn function(&mut self, statements: u32) -> String {
        self.emit("ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u32 %n, [n]; ld.param.u32 %m, [m]");
        self.emit("mov.u32 %t, %tid.y; mov.u32 %sum, %ntid.x; mov.u32 %r0, %tid.x; mad.lo.u32 %t, %t, %sum, %r0");
        self.initialise_memory();
        for variable in 0..WORDS {
            let value = self.leaf();
            self.emit(&format!("mov.u32 %v{variable}, {value}"));
        }
        for variable in 0..LONGS {
            self.emit(&format!("cvt.s64.s32 %w{variable}, %v{variable}"));
        }
        if self.has(Feature::PointerGames) {
            for variable in 0..POINTERS {
                let base = self.base_address();
                self.emit(&format!("mov.u64 %q{variable}, {base}"));
            }
        }
        self.block(statements, 3);
        self.synchronisation();
        // Whatever went into the sum stays in the kernel, and so gets checked.
        let slot = self.word("mov.u32 #, %ctaid.x; mad.lo.u32 #, #, 384, %t");
        let address = self.long(&format!(
            "ld.param.u64 #, [out]; mad.wide.u32 #, {slot}, 4, #"
        ));
        self.emit(&format!("st.global.u32 [{address}], %sum; ret"));
        let count = self.names + 1;
        format!(
            ".reg .b16 %h<2>; .reg .b32 %v<{WORDS}>, %r<{count}>, %n, %m, %t, %sum; .reg .pred %p<{count}>;
.reg .b64 %w<{LONGS}>, %q<{POINTERS}>, %d<{count}>, %a, %b; .local .align 16 .b8 slots[32]; .local .align 8 .b8 kept[16];\n{}",
            std::mem::take(&mut self.code)
        )
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    /// Picks by weight among the options whose feature the kernel has.
    pub fn choose<T: Copy>(&mut self, options: &[(u32, Option<Feature>, T)]) -> T {
        let weight = |option: &(u32, Option<Feature>, T)| {
            option.0 * u32::from(option.1.is_none_or(|feature| self.has(feature)))
        };
        let weights: Vec<u32> = options.iter().map(weight).collect();
        let mut rest = self.rng.u32(..weights.iter().sum::<u32>());
        for (option, weight) in options.iter().zip(weights) {
            match rest.checked_sub(weight) {
                Some(left) => rest = left,
                None => return option.2,
            }
        }
        unreachable!("the weights add up to the total")
    }

    pub fn emit(&mut self, text: &str) {
        if !text.is_empty() {
            self.code += text;
            self.code += ";\n";
        }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn new_label(&mut self) -> String {
        self.name("L")
    }

    pub fn place(&mut self, label: &str) {
        self.code += label;
        self.code += ":\n";
    }

    /// Emits instructions in which `#` stands for a new register, and gives that register.
    fn compute(&mut self, prefix: &str, text: &str) -> String {
        let register = self.name(prefix);
        self.emit(&text.replace('#', &register));
        register
    }

    pub fn word(&mut self, text: &str) -> String {
        self.compute("%r", text)
    }

    pub fn long(&mut self, text: &str) -> String {
        self.compute("%d", text)
    }

    pub fn predicate(&mut self, text: &str) -> String {
        self.compute("%p", text)
    }

    pub fn variable(&mut self) -> String {
        format!("%v{}", self.rng.u32(..WORDS))
    }

    pub fn assign(&mut self, value: &str) {
        let variable = self.variable();
        self.emit(&format!(
            "mov.u32 {variable}, {value}; xor.b32 %sum, %sum, {value}"
        ));
    }
}
