//! Device `printf`, and the strings that it and `assert` point to.

use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::each;
use crate::memory::Actor;
use fish_printf::Arg;
use syncwise_ir::signed;

const MAX_STRING: u64 = 1 << 16;
/// As on the device, output beyond a buffer of this size is dropped.
pub(crate) const MAX_OUTPUT: usize = 1 << 20;
const MAX_WIDTH: i64 = 4096;

/// The buffer of a call's arguments, each aligned to its size.
struct Arguments {
    actor: Actor,
    next: u64,
    taken: u64,
}

impl Execution<'_> {
    fn fetch(&mut self, actor: Actor, address: u64, bytes: u32) -> Flow<u64> {
        let place = self.locate(actor, address, bytes, 1)?;
        let content = self.peek(actor, place);
        if let Some((_, origin)) = content.undefined {
            self.use_undefined(
                actor.at,
                origin,
                self.exe.kernel.function[actor.site].pos,
                Usage::Printed,
            )?;
        }
        Ok(content.value)
    }

    pub fn string(&mut self, actor: Actor, address: u64) -> Flow<String> {
        let mut bytes = Vec::new();
        for offset in 0..MAX_STRING {
            match self.fetch(actor, address.wrapping_add(offset), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        self.steps += cost::PRINTED_BYTE * bytes.len() as u64;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn printf(&mut self, at: At, detail: &Detail) -> Flow {
        for lane in each(at.lanes) {
            let actor = self.actor(at, lane, detail);
            let [format, next] = [0, 1].map(|place| self.warp(at).get(detail.args[place], lane));
            let format = self.string(actor, format)?;
            let mut arguments = Arguments {
                actor,
                next,
                taken: 0,
            };
            let text = self.format(&format, &mut arguments)?;
            self.print(&text);
            self.warp_mut(at)
                .put_result(detail, 0, 1 << lane, |_| arguments.taken);
        }
        Ok(())
    }

    fn print(&mut self, text: &str) {
        if self.output.len() < MAX_OUTPUT {
            self.output += text;
            if self.output.len() >= MAX_OUTPUT {
                self.output += "\n[any output past 1 MiB is left out]\n";
            }
        }
    }

    fn format(&mut self, format: &str, arguments: &mut Arguments) -> Flow<String> {
        let (mut rest, mut text) = (format, String::new());
        while let Some((plain, tail)) = rest.split_once('%') {
            let after_flags =
                tail.trim_start_matches(|letter| "-+ #.*0123456789hlzjt".contains(letter));
            let Some(kind) = after_flags.chars().next() else {
                break;
            };
            text += plain;
            self.convert(
                &tail[..tail.len() - after_flags.len()],
                kind,
                arguments,
                &mut text,
            )?;
            rest = &after_flags[kind.len_utf8()..];
        }
        Ok(text + rest)
    }

    /// A conversion that cannot be made is printed as it stands.
    fn convert(
        &mut self,
        flags: &str,
        kind: char,
        arguments: &mut Arguments,
        text: &mut String,
    ) -> Flow {
        let mut args = Vec::new();
        for _ in flags.matches('*') {
            let width = signed(self.take(arguments, 4)?, 32);
            args.push(Arg::SInt(width.clamp(-MAX_WIDTH, MAX_WIDTH), 32));
        }
        let (bytes, bits) = if flags.contains(['l', 'z', 'j', 't']) {
            (8, 64)
        } else {
            (4, 32)
        };
        args.extend(match kind {
            'd' | 'i' => Some(Arg::SInt(signed(self.take(arguments, bytes)?, bits), bits)),
            'u' | 'x' | 'X' | 'o' => Some(Arg::UInt(self.take(arguments, bytes)?)),
            'p' => Some(Arg::UInt(self.take(arguments, 8)?)),
            'c' => Some(Arg::UInt(self.take(arguments, 4)? & 0xff)),
            's' => {
                let address = self.take(arguments, 8)?;
                Some(Arg::String(self.string(arguments.actor, address)?))
            }
            '%' => None,
            _ => Some(Arg::Float(f64::from_bits(self.take(arguments, 8)?))),
        });
        let conversion = format!("%{flags}{kind}");
        let mut numbers = flags.split(|letter: char| !letter.is_ascii_digit());
        let fits = numbers.all(|digits| {
            digits.is_empty() || digits.parse().is_ok_and(|width: i64| width <= MAX_WIDTH)
        });
        if !fits || fish_printf::printf_c_locale(text, conversion.as_str(), &mut args).is_err() {
            *text += &conversion;
        }
        Ok(())
    }

    fn take(&mut self, arguments: &mut Arguments, bytes: u32) -> Flow<u64> {
        let address = arguments.next.next_multiple_of(bytes.into());
        (arguments.next, arguments.taken) = (address + u64::from(bytes), arguments.taken + 1);
        self.fetch(arguments.actor, address, bytes)
    }
}
