//! Which threads of a block share a warp.

use crate::words::counted;
use anstyle::{AnsiColor, Style};

const ROW_WIDTH: usize = 64;
const COLOURS: [AnsiColor; 6] = [
    AnsiColor::Blue,
    AnsiColor::Yellow,
    AnsiColor::Magenta,
    AnsiColor::Cyan,
    AnsiColor::Red,
    AnsiColor::Green,
];

#[derive(serde::Serialize)]
pub struct Warps {
    version: u32,
    block: [u32; 3],
    warps: Vec<Vec<[u32; 3]>>,
}

/// The digit tells warps apart where there is no colour.
fn cell(thread: usize) -> String {
    let warp = thread / 32;
    let style = Style::new()
        .fg_color(Some(COLOURS[warp % COLOURS.len()].into()))
        .invert();
    format!(
        "{style}{}{style:#}",
        char::from_digit(warp as u32, 32).unwrap_or('?')
    )
}

impl Warps {
    pub fn of(block @ [x, y, z]: [u32; 3]) -> Warps {
        let threads: Vec<[u32; 3]> = (0..x * y * z)
            .map(|id| [id % x, id / x % y, id / x / y])
            .collect();
        Warps {
            version: crate::findings::VERSION,
            block,
            warps: threads.chunks(32).map(<[_]>::to_vec).collect(),
        }
    }

    pub fn map(&self) -> String {
        let [width, height, depth] = self.block.map(|extent| extent as usize);
        let letters = if self.warps.len() > 10 {
            ", with a for 10"
        } else {
            ""
        };
        let mut text = format!(
            "A block of {width},{height},{depth} has {} in {}. Warps are cut from it with x varying fastest, then y, then z.\n\
             Each cell is a thread, and shows the number of its warp{letters}.\n\n",
            counted(width * height * depth, "thread"),
            counted(self.warps.len(), "warp")
        );
        let mut straddling = 0;
        for row in 0..height * depth {
            // A row that starts on a warp's boundary only fills whole warps.
            let straddles =
                row * width % 32 != 0 && row * width / 32 != ((row + 1) * width - 1) / 32;
            straddling += usize::from(straddles);
            text.extend((row > 0 && row % height == 0 && height > 1).then_some("\n"));
            for start in (0..width).step_by(ROW_WIDTH) {
                let end = width.min(start + ROW_WIDTH);
                let cells: String = (start..end).map(|x| cell(row * width + x)).collect();
                let remark = if straddles && start == 0 {
                    "  <- straddles warps"
                } else {
                    ""
                };
                text += &format!(
                    "z={:<2} y={:<3} x={:<10} {cells}{remark}\n",
                    row / height,
                    row % height,
                    format!("{start}..{}", end - 1)
                );
            }
        }
        text + "\n" + &self.remarks(straddling)
    }

    fn remarks(&self, straddling: usize) -> String {
        let mut text = String::new();
        for (axis, name) in ["x", "y", "z"]
            .into_iter()
            .enumerate()
            .filter(|(axis, _)| self.block[*axis] > 1)
        {
            let is_shared = self
                .warps
                .iter()
                .all(|warp| warp.iter().all(|lane| lane[axis] == warp[0][axis]));
            text += &format!(
                "threadIdx.{name} {} a warp.\n",
                if is_shared {
                    "is the same throughout"
                } else {
                    "differs within"
                }
            );
        }
        if let Some(last) = self.warps.last().filter(|last| last.len() < 32) {
            text += &format!(
                "Warp {} is partial: it has {} of 32, and a shuffle from the others is undefined.\n",
                self.warps.len() - 1,
                counted(last.len(), "lane")
            );
        }
        if straddling > 0 {
            text += &format!(
                "In {}, a warp ends part of the way along, so threadIdx.x % 32 is not the lane.\n",
                counted(straddling, "row")
            );
        }
        text
    }
}
