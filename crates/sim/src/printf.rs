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
            let [format, mut next] =
                [0, 1].map(|place| self.warp(at).get(detail.args[place], lane));
            let format = self.string(actor, format)?;
            let (mut rest, mut text, mut count) = (format.as_str(), String::new(), 0);
            while let Some((plain, tail)) = rest.split_once('%') {
                let Some(end) = tail.find(|letter: char| !"-+ #.*0123456789hlzjt".contains(letter))
                else {
                    break;
                };
                let (flags, kind) = (&tail[..end], tail[end..].chars().next().unwrap_or('%'));
                (text, rest) = (text + plain, &tail[end + kind.len_utf8()..]);
                let mut take = |execution: &mut Self, bytes: u32| {
                    next = next.next_multiple_of(bytes.into()) + u64::from(bytes);
                    count += 1;
                    execution.fetch(actor, next - u64::from(bytes), bytes)
                };
                let mut args: Vec<Arg> = flags
                    .matches('*')
                    .map(|_| Ok(Arg::SInt(signed(take(self, 4)?, 32).clamp(-4096, 4096), 32)))
                    .collect::<Flow<_>>()?;
                let bits = if flags.contains(['l', 'z', 'j', 't']) {
                    64
                } else {
                    32
                };
                args.extend(match kind {
                    'd' | 'i' => Some(Arg::SInt(
                        signed(take(self, u32::from(bits / 8))?, bits),
                        bits,
                    )),
                    'u' | 'x' | 'X' | 'o' => Some(Arg::UInt(take(self, u32::from(bits / 8))?)),
                    'p' => Some(Arg::UInt(take(self, 8)?)),
                    'c' => Some(Arg::UInt(take(self, 4)? & 0xff)),
                    's' => Some(Arg::String(
                        take(self, 8).and_then(|address| self.string(actor, address))?,
                    )),
                    '%' => None,
                    _ => Some(Arg::Float(f64::from_bits(take(self, 8)?))),
                });
                let conversion = format!("%{flags}{kind}");
                if fish_printf::printf_c_locale(&mut text, conversion.as_str(), &mut args).is_err()
                {
                    text += &conversion;
                }
            }
            if self.output.len() < MAX_OUTPUT {
                self.output += &(text + rest);
            }
            self.warp_mut(at)
                .put_result(detail, 0, 1 << lane, |_| count);
        }
        Ok(())
    }
}
