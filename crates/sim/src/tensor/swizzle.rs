//! The permutations of shared memory that tensor maps and matrix descriptors share.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Swizzle {
    /// The bytes of a row within which pieces change places. 16 for no swizzle.
    pub span: u64,
    /// The bytes of a piece.
    pub atom: u64,
}

impl Swizzle {
    pub const NONE: Swizzle = Swizzle::of(16);

    pub const fn of(span: u64) -> Swizzle {
        Swizzle { span, atom: 16 }
    }

    /// The number of an address's 128-byte line picks the permutation. `first_line` is the line that has none.
    #[inline]
    pub fn apply(self, address: u64, first_line: u64) -> u64 {
        let line = (address >> 7).wrapping_sub(first_line);
        address ^ (line.wrapping_mul(self.atom) & (self.span - 1))
    }
}
