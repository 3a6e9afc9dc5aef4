//! `#if` groups whose arms each open the same brace, which no grammar can follow.

use std::ops::Range;

/// The text with all but the last arm of each such group blanked, so every byte keeps its place.
pub(crate) fn with_one_arm(bytes: &[u8]) -> Vec<u8> {
    let (mut text, mut groups, mut start) = (bytes.to_vec(), Vec::<Vec<Range<usize>>>::new(), 0);
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let (span, directive) = (
            start..start + line.len(),
            line.trim_ascii().strip_prefix(b"#"),
        );
        start = span.end;
        match directive.map(<[u8]>::trim_ascii) {
            Some([b'i', b'f', ..]) => groups.push(vec![span]),
            Some([b'e', b'l', ..]) => groups
                .last_mut()
                .into_iter()
                .for_each(|group| group.push(span.clone())),
            Some([b'e', b'n', b'd', ..]) => {
                let directives = groups.pop().unwrap_or_default();
                let [first, .., last] = &directives[..] else {
                    continue;
                };
                let (others, kept) = (&text[first.start..last.start], &text[last.end..span.start]);
                // A launch must stay in sight, or the shapes that are left would pass for all.
                if !is_balanced(kept)
                    && !is_balanced(others)
                    && !others.windows(3).any(|three| three == b"<<<")
                {
                    for blanked in [first.start..last.end, span] {
                        text[blanked]
                            .iter_mut()
                            .filter(|byte| **byte != b'\n')
                            .for_each(|byte| *byte = b' ');
                    }
                }
            }
            _ => {}
        }
    }
    text
}

fn is_balanced(text: &[u8]) -> bool {
    let count = |brace| text.iter().filter(|&&byte| byte == brace).count();
    count(b'{') == count(b'}')
}
