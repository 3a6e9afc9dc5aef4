//! The forms of `--arg`: reading them into a launch, and writing a launch back as them.

mod tensor_map;

use std::sync::Arc;
use syncwise_ir::eval::{from_f64, to_f64};
use syncwise_ir::{Object, Param, Rounding, Ty, mask, signed};
use syncwise_sim::{Buffer, Fill, Launch, buffer_address};

type Result<T> = std::result::Result<T, String>;

const MAX_NPY_HEADER_BYTES: usize = 1 << 16;
const MAP_ALIGN: usize = 64;
const MAX_RECORD_BYTES: u32 = 1 << 24;

/// Name here, and NumPy's letter where it has the type.
const TYPES: [(&str, Ty, &str); 12] = [
    ("u8", Ty::U8, "u"),
    ("i8", Ty::S8, "i"),
    ("u16", Ty::U16, "u"),
    ("i16", Ty::S16, "i"),
    ("u32", Ty::U32, "u"),
    ("i32", Ty::S32, "i"),
    ("u64", Ty::U64, "u"),
    ("i64", Ty::S64, "i"),
    ("f16", Ty::F16, "f"),
    ("bf16", Ty::Bf16, ""),
    ("f32", Ty::F32, "f"),
    ("f64", Ty::F64, "f"),
];

/// How a buffer's bytes are read as an array.
#[derive(Debug, Clone)]
pub struct Array {
    pub dtype: npyz::TypeStr,
    pub shape: Vec<u64>,
    pub order: npyz::Order,
}

/// Where a buffer was given.
#[derive(Debug, Clone)]
pub struct Origin {
    /// Such as `arg2`, or `arg0_16` for a field of a struct.
    pub stem: String,
    pub array: Option<Array>,
}

pub struct Reader {
    pub seed: u64,
    pub buffers: Vec<Buffer>,
    pub origins: Vec<Origin>,
}

fn ty(name: &str) -> Result<Ty> {
    TYPES
        .iter()
        .find(|known| known.0 == name)
        .map(|known| known.1)
        .ok_or(format!("`{name}` is not a type such as i32, u8 or f32"))
}

fn type_name(ty: Ty) -> &'static str {
    TYPES
        .iter()
        .find(|known| known.1 == ty)
        .map_or("u8", |known| known.0)
}

fn integer(text: &str) -> Option<i128> {
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or((1, text), |digits| (-1, digits));
    let (digits, radix) = digits
        .strip_prefix("0x")
        .map_or((digits, 10), |hex| (hex, 16));
    u64::from_str_radix(&digits.replace('_', ""), radix)
        .ok()
        .map(|number| sign * i128::from(number))
}

/// PTX does not say whether a parameter is signed, so either reading may fit.
fn number(text: &str, ty: Ty) -> Result<u64> {
    if ty.is_float() {
        return text
            .parse()
            .map(|value| from_f64(value, ty, Rounding::Nearest, false))
            .map_err(|_| format!("`{text}` is not a number"));
    }
    match [("false", 0), ("null", 0), ("true", 1)]
        .into_iter()
        .find(|word| word.0 == text)
        .map(|word| word.1)
        .or(integer(text))
    {
        Some(value) if (-(1 << (ty.bits() - 1))..1 << ty.bits()).contains(&value) => {
            Ok(value as u64 & mask(ty.bits()))
        }
        Some(_) => Err(format!("{text} does not fit in {} bits", ty.bits())),
        None => Err(format!(
            "`{text}` is not a whole number, a typed number such as f32:1.5, or a buffer such as zeros:1024"
        )),
    }
}

/// A struct of this size, in the place of a parameter.
fn aggregate(bytes: u32) -> Param {
    Param {
        name: String::new(),
        ty: None,
        bytes,
        offset: 0,
        is_pointer: false,
    }
}

impl Reader {
    /// The bytes of one parameter.
    pub fn param(
        &mut self,
        spec: &str,
        index: usize,
        param: &Param,
        is_pointer: Option<bool>,
    ) -> Result<Vec<u8>> {
        let Some(earlier) = spec.strip_prefix("same:") else {
            return self.named_param(spec, &format!("arg{index}"), param, is_pointer);
        };
        let stem = format!("arg{earlier}");
        match self.origins.iter().position(|origin| origin.stem == stem) {
            Some(buffer) if param.bytes == 8 && is_pointer != Some(false) => {
                Ok(buffer_address(buffer).to_le_bytes().into())
            }
            Some(_) => Err(format!("`{spec}` is a buffer, which this parameter is not")),
            None => Err(format!(
                "`{spec}` does not name an earlier parameter that is a buffer"
            )),
        }
    }

    fn named_param(
        &mut self,
        spec: &str,
        stem: &str,
        param: &Param,
        is_pointer: Option<bool>,
    ) -> Result<Vec<u8>> {
        if spec.starts_with(tensor_map::PREFIX) {
            return self.map_param(spec, stem, param, is_pointer);
        }
        let mut bytes = vec![0; param.bytes as usize];
        let Some(fields) = spec.strip_prefix("struct:") else {
            let (bits, size, is_buffer) = self.value(spec, param.ty, stem.into())?;
            return match () {
                _ if size != bytes.len() || (is_buffer && is_pointer == Some(false)) => {
                    Err(format!(
                        "`{spec}` is {}, which this parameter is not",
                        if is_buffer {
                            "a buffer".into()
                        } else {
                            format!("{size} bytes wide")
                        }
                    ))
                }
                _ if !is_buffer && bits != 0 && is_pointer == Some(true) => Err(
                    "this parameter is a pointer: give a buffer such as zeros:1024, or 0".into(),
                ),
                _ => Ok(bits.to_le_bytes()[..size].to_vec()),
            };
        };
        let mut end = 0usize;
        for field in fields.split(',').filter(|field| !field.is_empty()) {
            let (given, field) = field
                .split_once('=')
                .and_then(|(offset, rest)| Some((offset.parse::<u32>().ok()? as usize, rest)))
                .map_or((None, field), |(offset, rest)| (Some(offset), rest));
            let (value, align) = self.field(field, stem, given, end)?;
            let start = given.unwrap_or(end.next_multiple_of(align));
            end = start + value.len();
            bytes
                .get_mut(start..end)
                .ok_or(format!(
                    "`{field}` ends at byte {end}, past the struct's {} bytes",
                    param.bytes
                ))?
                .copy_from_slice(&value);
        }
        Ok(bytes)
    }

    /// The bytes of a field that has a given offset, or follows `end`, and their alignment.
    fn field(
        &mut self,
        spec: &str,
        stem: &str,
        given: Option<usize>,
        end: usize,
    ) -> Result<(Vec<u8>, usize)> {
        let stem = |align| format!("{stem}_{}", given.unwrap_or(end.next_multiple_of(align)));
        if let Some(map) = spec.strip_prefix(tensor_map::PREFIX) {
            return Ok((self.tensor_map(map, &stem(MAP_ALIGN))?.into(), MAP_ALIGN));
        }
        let (bits, size, _) = self.value(spec, None, stem(8))?;
        Ok((bits.to_le_bytes()[..size].into(), size))
    }

    /// A tensor map, or a pointer to one. The parameter's dump is the tensor.
    fn map_param(
        &mut self,
        spec: &str,
        stem: &str,
        param: &Param,
        is_pointer: Option<bool>,
    ) -> Result<Vec<u8>> {
        let map = self.tensor_map(&spec[tensor_map::PREFIX.len()..], stem)?;
        if param.bytes as usize == map.len() {
            return Ok(map.into());
        }
        if param.bytes != 8 || is_pointer == Some(false) {
            return Err("this parameter is neither a tensor map nor a pointer to one".into());
        }
        let (bytes, stem) = (map.len() as u64, format!("{stem}_map"));
        self.buffers.push(Buffer {
            bytes,
            fill: Fill::Bytes(map.into()),
        });
        self.origins.push(Origin { stem, array: None });
        Ok(buffer_address(self.buffers.len() - 1).to_le_bytes().into())
    }

    /// Its bits, its size, and whether it is a buffer.
    fn value(
        &mut self,
        spec: &str,
        default: Option<Ty>,
        stem: String,
    ) -> Result<(u64, usize, bool)> {
        if let Some(target) = spec.strip_prefix("alias:") {
            return Ok((self.alias(target)?, 8, true));
        }
        if let Some((buffer, array)) = self.buffer(spec, &stem)? {
            self.buffers.push(buffer);
            self.origins.push(Origin { stem, array });
            return Ok((buffer_address(self.buffers.len() - 1), 8, true));
        }
        let (ty, text) = match spec.split_once(':') {
            Some((name, text)) => (ty(name)?, text),
            None => (
                default.ok_or(format!(
                    "`{spec}` needs a type here, as in struct:i32:5,f32:1.5,zeros:1024"
                ))?,
                spec,
            ),
        };
        Ok((number(text, ty)?, usize::from(ty.bits() / 8), false))
    }

    /// `N[:OFFSET]`: an address in the buffer of parameter N.
    fn alias(&self, spec: &str) -> Result<u64> {
        let (parameter, offset) = spec.split_once(':').unwrap_or((spec, "0"));
        let stem = format!("arg{parameter}");
        let index = self.origins.iter().position(|origin| origin.stem == stem);
        let index = index.ok_or(format!(
            "`alias:{spec}` needs a buffer as argument {parameter}"
        ))?;
        match integer(offset).and_then(|offset| u64::try_from(offset).ok()) {
            Some(offset) if offset <= self.buffers[index].bytes => {
                Ok(buffer_address(index) + offset)
            }
            _ => Err(format!(
                "`{offset}` is not an offset within the buffer of argument {parameter}"
            )),
        }
    }

    /// The contents that `--set` gives a variable.
    pub fn variable(&mut self, spec: &str, variable: &Object) -> Result<Fill> {
        let Buffer { bytes, fill } = match self.buffer(spec, &variable.name)? {
            Some((buffer, _)) => buffer,
            None => {
                let whole = aggregate(variable.bytes as u32);
                let bytes = self.named_param(spec, &variable.name, &whole, None)?;
                return Ok(Fill::Bytes(bytes.into()));
            }
        };
        if bytes != variable.bytes {
            return Err(format!(
                "`{spec}` has {bytes} bytes, and the variable {}",
                variable.bytes
            ));
        }
        Ok(fill)
    }

    /// `BYTES:STEP:BUFFER`: a table of pointers into a buffer of its own.
    fn pointers(&mut self, spec: &str, stem: &str) -> Result<Buffer> {
        let malformed = || format!("`pointers:{spec}` is not pointers:BYTES:STEP:BUFFER");
        let [bytes, step, target] = spec.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let size = |text| {
            integer(text)
                .and_then(|size| u64::try_from(size).ok())
                .ok_or_else(malformed)
        };
        let (bytes, step) = (size(bytes)?, size(step)?);
        let (_, _, true) = self.value(target, Some(Ty::U64), format!("{stem}_target"))? else {
            return Err(malformed());
        };
        let buffer = self.buffers.len() - 1;
        Ok(Buffer {
            bytes,
            fill: Fill::Pointers { buffer, step },
        })
    }

    /// `BYTES:FIELDS`: a buffer that starts with a struct.
    fn record(&mut self, spec: &str, stem: &str) -> Result<Buffer> {
        let malformed = || {
            format!(
                "`record:{spec}` is not record:BYTES:FIELDS, with at most {MAX_RECORD_BYTES} bytes"
            )
        };
        let (bytes, fields) = spec.split_once(':').ok_or_else(malformed)?;
        let bytes = bytes
            .parse()
            .ok()
            .filter(|&bytes| bytes <= MAX_RECORD_BYTES)
            .ok_or_else(malformed)?;
        let given = self.named_param(&format!("struct:{fields}"), stem, &aggregate(bytes), None)?;
        Ok(Buffer {
            bytes: bytes.into(),
            fill: Fill::Bytes(given.into()),
        })
    }

    fn buffer(&mut self, spec: &str, stem: &str) -> Result<Option<(Buffer, Option<Array>)>> {
        if let Some(table) = spec.strip_prefix("pointers:") {
            return Ok(Some((self.pointers(table, stem)?, None)));
        }
        if let Some(record) = spec.strip_prefix("record:") {
            return Ok(Some((self.record(record, stem)?, None)));
        }
        if spec.to_ascii_lowercase().ends_with(".npy") {
            return read_array(spec)
                .map(Some)
                .map_err(|error| format!("{spec}: {error}"));
        }
        let words: Vec<&str> = spec.split(':').collect();
        let [
            kind @ ("zeros" | "fill" | "iota" | "runs" | "random"),
            rest @ ..,
        ] = &words[..]
        else {
            return Ok(None);
        };
        let malformed = || {
            format!(
                "`{spec}` is none of zeros:BYTES, fill:BYTES:TYPE:VALUE, iota:BYTES:TYPE[:START:STEP], runs:BYTES:TYPE:LENGTH:PERIOD and random:BYTES:TYPE[:LOW:HIGH[:SEED]]"
            )
        };
        let bytes = rest
            .first()
            .and_then(|text| u64::try_from(integer(text)?).ok())
            .ok_or_else(malformed)?;
        let element = rest.get(1).map(|name| ty(name)).transpose()?;
        let numbers: Vec<f64> = rest
            .iter()
            .skip(2)
            .map(|text| text.parse().map_err(|_| malformed()))
            .collect::<Result<_>>()?;
        let seed = self
            .seed
            .wrapping_mul(1009)
            .wrapping_add(self.buffers.len() as u64);
        let fill = match (*kind, element, &numbers[..]) {
            ("zeros", _, []) => Fill::Zeros,
            ("fill", Some(ty), &[start]) => Fill::Steps {
                ty,
                start,
                step: 0.0,
            },
            ("iota", Some(ty), []) => Fill::Steps {
                ty,
                start: 0.0,
                step: 1.0,
            },
            ("iota", Some(ty), &[start, step]) => Fill::Steps { ty, start, step },
            ("runs", Some(ty), &[length, period]) if length >= 1.0 && period >= 1.0 => Fill::Runs {
                ty,
                length: length as u64,
                period: period as u64,
            },
            ("random", Some(ty), []) => Fill::Random {
                ty,
                low: 0.0,
                high: if ty.is_float() {
                    1.0
                } else {
                    2f64.powi(ty.bits().into())
                },
                seed,
            },
            ("random", Some(ty), &[low, high]) => Fill::Random {
                ty,
                low,
                high,
                seed,
            },
            ("random", Some(ty), &[low, high, seed]) => Fill::Random {
                ty,
                low,
                high,
                seed: seed as u64,
            },
            _ => return Err(malformed()),
        };
        let array = TYPES
            .iter()
            .find(|known| Some(known.1) == element)
            .and_then(|&(_, ty, letter)| {
                let size = u64::from(ty.bits() / 8);
                Some(Array {
                    dtype: format!("<{letter}{size}").parse().ok()?,
                    shape: vec![bytes / size],
                    order: npyz::Order::C,
                })
                .filter(|_| bytes % size == 0)
            });
        Ok(Some((Buffer { bytes, fill }, array)))
    }
}

fn read_array(path: &str) -> std::io::Result<(Buffer, Option<Array>)> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let file = std::fs::read(path)?;
    let mut data = &file[..];
    let refuse = |why: &str| Err(std::io::Error::other(why));
    // From version 2 on, the header's length takes four bytes. The reader would allocate it unseen.
    if let [_, _, _, _, _, _, 2..=255, _, a, b, c, d, ..] = *data
        && file.starts_with(b"\x93NUMPY")
        && u32::from_le_bytes([a, b, c, d]) as usize > file.len().min(MAX_NPY_HEADER_BYTES)
    {
        return refuse("its header claims a length that no array's has");
    }
    let header = npyz::NpyHeader::from_reader(&mut data)?;
    let npyz::DType::Plain(dtype) = header.dtype() else {
        return refuse("arrays of records are not supported: save `array.view('u1')`");
    };
    let Some(size) = dtype.num_bytes() else {
        return refuse("it holds Python objects");
    };
    if header
        .shape()
        .iter()
        .try_fold(size as u64, |total, &extent| total.checked_mul(extent))
        != Some(data.len() as u64)
    {
        return refuse("its data does not match its header; it may be cut off");
    }
    if dtype.endianness() == npyz::Endianness::Big
        || (header.order() == npyz::Order::Fortran && header.shape().len() > 1)
    {
        return refuse(
            "it is big-endian or in Fortran order: save `np.ascontiguousarray(array, array.dtype.newbyteorder('<'))`",
        );
    }
    let array = Array {
        dtype,
        shape: header.shape().to_vec(),
        order: header.order(),
    };
    Ok((
        Buffer {
            bytes: data.len() as u64,
            fill: Fill::Bytes(Arc::from(data)),
        },
        Some(array),
    ))
}

impl Array {
    pub fn encode(&self, data: &[u8]) -> Vec<u8> {
        let shape: String = self
            .shape
            .iter()
            .map(|extent| format!("{extent}, "))
            .collect();
        let header = format!(
            "{{'descr': '{}', 'fortran_order': {}, 'shape': ({shape}), }}",
            self.dtype,
            if self.order == npyz::Order::C {
                "False"
            } else {
                "True"
            }
        );
        let header = format!(
            "{header:width$}\n",
            width = (header.len() + 11).next_multiple_of(64) - 11
        );
        [
            b"\x93NUMPY\x01\x00",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            data,
        ]
        .concat()
    }
}

pub fn buffer_spec(launch: &Launch, bytes: u64, fill: &Fill) -> String {
    match *fill {
        Fill::Steps {
            ty,
            start,
            step: 0.0,
        } => format!("fill:{bytes}:{}:{start}", type_name(ty)),
        Fill::Steps {
            ty,
            start: 0.0,
            step: 1.0,
        } => format!("iota:{bytes}:{}", type_name(ty)),
        Fill::Steps { ty, start, step } => format!("iota:{bytes}:{}:{start}:{step}", type_name(ty)),
        Fill::Random {
            ty,
            low,
            high,
            seed,
        } => format!("random:{bytes}:{}:{low}:{high}:{seed}", type_name(ty)),
        Fill::Runs { ty, length, period } => {
            format!("runs:{bytes}:{}:{length}:{period}", type_name(ty))
        }
        Fill::Pointers { buffer, step } => format!(
            "pointers:{bytes}:{step}:{}",
            launch_buffer_spec(launch, buffer)
        ),
        Fill::Bytes(ref given) => format!("record:{bytes}:{}", fields_spec(launch, given)),
        Fill::Zeros => format!("zeros:{bytes}"),
    }
}

fn launch_buffer_spec(launch: &Launch, index: usize) -> String {
    let buffer = &launch.buffers[index];
    buffer_spec(launch, buffer.bytes, &buffer.fill)
}

fn bits(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The buffer that some bytes point to.
fn pointer_spec(launch: &Launch, bytes: &[u8]) -> Option<String> {
    let index = (0..launch.buffers.len()).find(|&index| buffer_address(index) == bits(bytes))?;
    Some(launch_buffer_spec(launch, index))
}

/// A struct's pointers, and its other words that are not zero.
fn fields_spec(launch: &Launch, bytes: &[u8]) -> String {
    let (mut fields, mut map_end) = (Vec::new(), 0);
    for (offset, pair) in (0..).step_by(8).zip(bytes.chunks(8)) {
        if offset % MAP_ALIGN == 0
            && let Some(map) = tensor_map::spec(&bytes[offset..])
        {
            fields.push(format!("{offset}={map}"));
            map_end = offset + syncwise_ir::tensor_map::BYTES;
        }
        if offset < map_end {
            continue;
        }
        if let Some(spec) = pointer_spec(launch, pair) {
            fields.push(format!("{offset}={spec}"));
            continue;
        }
        for (offset, word) in (offset..).step_by(4).zip(pair.chunks(4)) {
            let width = 8 * word.len() as u8;
            match word {
                _ if bits(word) == 0 => {}
                [_, _, last] => fields.push(format!(
                    "{offset}=u16:{},{}=u8:{last}",
                    bits(&word[..2]),
                    offset + 2
                )),
                _ => fields.push(format!("{offset}=i{width}:{}", signed(bits(word), width))),
            }
        }
    }
    fields.join(",")
}

/// What `--set` takes for a variable of a launch that the search made.
pub fn variable_spec(launch: &Launch, bytes: u64, fill: &Fill) -> String {
    match fill {
        Fill::Bytes(given) => format!("struct:{}", fields_spec(launch, given)),
        _ => buffer_spec(launch, bytes, fill),
    }
}

/// The `--arg` of each parameter of a launch that the search made.
pub fn specs(launch: &Launch, params: &[Param]) -> Vec<String> {
    let spec = |(param, bytes): (&Param, &Vec<u8>)| match param
        .ty
        .filter(|ty| u32::from(ty.bits()) == 8 * param.bytes)
    {
        Some(ty) if ty.is_float() => to_f64(bits(bytes), ty).to_string(),
        Some(ty) => pointer_spec(launch, bytes)
            .unwrap_or_else(|| signed(bits(bytes), ty.bits()).to_string()),
        None => tensor_map::spec(bytes)
            .filter(|_| bytes.len() == syncwise_ir::tensor_map::BYTES)
            .unwrap_or_else(|| format!("struct:{}", fields_spec(launch, bytes))),
    };
    let mut specs: Vec<String> = params.iter().zip(&launch.params).map(spec).collect();
    let is_pointer = |index: &usize| {
        params[*index].ty.is_some() && pointer_spec(launch, &launch.params[*index]).is_some()
    };
    for index in (0..specs.len()).filter(is_pointer) {
        let mut earlier = (0..index).filter(is_pointer);
        if let Some(same) = earlier.find(|&other| launch.params[other] == launch.params[index]) {
            specs[index] = format!("same:{same}");
        }
    }
    specs
}
